//! The children that all members share: the Service, the ConfigMap and the disruption budget.

use super::Planner;
use crate::action::Action;
use crate::defect::Defect;
use crate::objects::selector;

impl Planner<'_> {
    pub(super) fn plan_shared(&mut self) {
        let world = self.world;
        if world.lacks_service {
            self.act(Action::CreateService { owned: self.defect != Defect::DeletesOnEvent });
        }
        if world.lacks_config_map {
            self.act(Action::CreateConfigMap);
        } else if world.max_clients != world.spec.max_clients {
            self.act(Action::UpdateConfigMap);
        }
        let instance = Some(world.name.clone()).filter(|_| self.defect != Defect::SelectsEveryInstance);
        if world.selector.as_ref().is_some_and(|found| *found != selector(instance.as_deref())) {
            self.act(Action::SetSelector { instance });
        }
        let may_go = match self.defect {
            Defect::BudgetAllowsNone => 0,
            Defect::BudgetAllowsTwo => 2,
            _ => 1,
        };
        let min_available = world.groups().filter_map(|group| world.wanted(group)).sum::<u32>().saturating_sub(may_go);
        if world.min_available != Some(min_available) {
            self.act(Action::ApplyBudget { min_available });
        }
    }
}
