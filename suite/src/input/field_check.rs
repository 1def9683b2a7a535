//! Finds a field that an expression reads and the schema does not have. At run time it would merely be false.

use std::collections::BTreeSet;

use cel::common::ast::operators::{ADD, CONDITIONAL, INDEX, OPT_INDEX, OPT_SELECT};
use cel::common::ast::{CallExpr, Expr, IdedExpr, LiteralValue};
use serde_json::Value;

use super::cost::children;
use super::schemas::{Schemas, resolve};

/// A name within this many edits of a known one is a misspelling.
const TYPO_DISTANCE: usize = 2;

pub struct UnknownField<'a> {
    /// The expression that it is read from, such as `resource.spec`.
    pub parent: String,
    pub field: &'a str,
    pub known: BTreeSet<&'a str>,
    /// The expression only asks whether it is there.
    tested: bool,
}

/// What is known of a value.
#[derive(Clone)]
enum Shape<'a> {
    Any,
    /// It follows one of these schemas. The items of an empty list follow none.
    OneOf(Vec<&'a Value>),
    /// A list that the expression has made.
    List(Box<Shape<'a>>),
}

impl Shape<'_> {
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::OneOf(one), Self::OneOf(other)) => {
                let is_new = |schema: &&Value| !one.iter().any(|known| std::ptr::eq(*known, *schema));
                Self::OneOf(other.into_iter().filter(is_new).chain(one.iter().copied()).collect())
            }
            (Self::List(one), other) | (other, Self::List(one)) => Self::List(Box::new(one.or(other.item()))),
            _ => Self::Any,
        }
    }

    fn item(self) -> Self {
        match self {
            Self::Any => Self::Any,
            Self::List(item) => *item,
            Self::OneOf(schemas) => {
                let items = schemas.into_iter().map(|schema| resolve(schema).get("items"));
                items.collect::<Option<_>>().map_or(Self::Any, Self::OneOf)
            }
        }
    }
}

/// The first such field. One that is tested with `has()` or `.?` may belong to another revision of the CRD, and so
/// counts only if it looks misspelt.
pub fn unknown_field<'a>(expression: &'a IdedExpr, schemas: &'a Schemas) -> Option<UnknownField<'a>> {
    let mut walk = Walk { schemas, bound: vec![], unknown: vec![] };
    walk.shape(expression);
    let tested: Vec<_> = walk.unknown.iter().filter(|it| it.tested).map(|it| it.field).collect();
    let is_typo =
        |it: &UnknownField<'_>| it.known.iter().any(|known| strsim::osa_distance(known, it.field) <= TYPO_DISTANCE);
    walk.unknown.into_iter().find(|it| !tested.contains(&it.field) || is_typo(it))
}

struct Walk<'a> {
    schemas: &'a Schemas,
    /// The variables of the loops around, the innermost last.
    bound: Vec<(&'a str, Shape<'a>)>,
    unknown: Vec<UnknownField<'a>>,
}

impl<'a> Walk<'a> {
    fn shape(&mut self, node: &'a IdedExpr) -> Shape<'a> {
        match &node.expr {
            Expr::Ident(name) => match self.bound.iter().rfind(|(bound, _)| *bound == name.as_str()) {
                Some((_, shape)) => shape.clone(),
                None => self.schemas.of(name).map_or(Shape::Any, |schemas| Shape::OneOf(schemas.iter().collect())),
            },
            Expr::Select(select) => self.field(&select.operand, &select.field, select.test),
            Expr::Call(call) => self.call(node, call),
            Expr::List(list) => {
                let items = list.elements.iter().map(|item| self.shape(item));
                Shape::List(Box::new(items.fold(Shape::OneOf(vec![]), Shape::or)))
            }
            Expr::Comprehension(each) => {
                let (item, start, outside) =
                    (self.shape(&each.iter_range).item(), self.shape(&each.accu_init), self.bound.len());
                match &each.iter_var2 {
                    Some(second) => self.bound.extend([(each.iter_var.as_str(), Shape::Any), (second.as_str(), item)]),
                    None => self.bound.push((&each.iter_var, item)),
                }
                self.bound.push((&each.accu_var, start.clone()));
                let end = start.or(self.shape(&each.loop_step));
                self.bound.push((&each.accu_var, end));
                let result = self.shape(&each.result);
                self.bound.truncate(outside);
                result
            }
            _ => self.only_visit(node),
        }
    }

    /// For a node whose value may be anything.
    fn only_visit(&mut self, node: &'a IdedExpr) -> Shape<'a> {
        children(node).into_iter().for_each(|child| drop(self.shape(child)));
        Shape::Any
    }

    fn call(&mut self, node: &'a IdedExpr, call: &'a CallExpr) -> Shape<'a> {
        match (call.func_name.as_str(), &call.args[..]) {
            (name @ (INDEX | OPT_INDEX | OPT_SELECT), [operand, key]) => match &key.expr {
                Expr::Literal(LiteralValue::String(field)) => self.field(operand, field.inner(), name != INDEX),
                _ => {
                    self.shape(key);
                    self.shape(operand).item()
                }
            },
            (ADD, [one, other]) => self.shape(one).or(self.shape(other)),
            (CONDITIONAL, [condition, one, other]) => {
                self.shape(condition);
                self.shape(one).or(self.shape(other))
            }
            _ => self.only_visit(node),
        }
    }

    fn field(&mut self, operand: &'a IdedExpr, field: &'a str, tested: bool) -> Shape<'a> {
        let Shape::OneOf(schemas) = self.shape(operand) else { return Shape::Any };
        let (mut found, mut known) = (Vec::new(), BTreeSet::new());
        for schema in schemas.into_iter().map(resolve) {
            let is_embedded = schema["x-kubernetes-embedded-resource"] == true;
            if is_embedded && ["apiVersion", "kind", "metadata"].contains(&field) {
                return Shape::Any;
            }
            let is_open = schema["x-kubernetes-preserve-unknown-fields"] == true;
            let own = schema["properties"].get(field).or(schema.get("additionalProperties").filter(|it| **it != false));
            match (own, schema["properties"].as_object()) {
                (Some(own), _) => found.push(own),
                (None, Some(fields)) if !is_open && !fields.is_empty() => {
                    known.extend(fields.keys().map(String::as_str))
                }
                _ => return Shape::Any,
            }
        }
        if !found.is_empty() {
            return Shape::OneOf(found);
        }
        if !known.is_empty() {
            self.unknown.push(UnknownField { parent: path(operand), field, known, tested });
        }
        Shape::Any
    }
}

fn path(node: &IdedExpr) -> String {
    match &node.expr {
        Expr::Ident(name) => name.clone(),
        Expr::Select(select) => format!("{}.{}", path(&select.operand), select.field),
        Expr::Call(call) if [INDEX, OPT_INDEX, OPT_SELECT].contains(&call.func_name.as_str()) => match &call.args[..] {
            [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }] => {
                format!("{}.{}", path(operand), key.inner())
            }
            other => format!("{}[]", other.first().map(path).unwrap_or_default()),
        },
        _ => "(...)".into(),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;
    use crate::input::Expression;

    fn mistake(api_version: &str, kind: &str, source: &str) -> Option<String> {
        let fields = json!({
            "spec": {"properties": {
                "replicas": {"type": "integer"},
                "pools": {"items": {"properties": {"size": {}}}},
                "zones": {"additionalProperties": {"properties": {"size": {}}}},
                "config": {"x-kubernetes-preserve-unknown-fields": true, "properties": {"port": {}}},
                "job": {"x-kubernetes-embedded-resource": true, "properties": {"spec": {}}},
            }},
            "metadata": {"type": "object"},
        });
        let versions = json!([{"name": "v1", "schema": {"openAPIV3Schema": {"properties": fields}}}]);
        let spec = json!({"group": "example.org", "names": {"kind": "Database"}, "versions": versions});
        let crds = [json!({"apiVersion": "apiextensions.k8s.io/v1", "spec": spec})];
        let schemas = Schemas::of_resource(api_version, kind, &crds).for_assertions(["db"].into_iter());
        Expression::parse(source).unwrap().check_fields(&schemas).err().map(|error| error.to_string())
    }

    #[rstest]
    #[case("resource.spec.replcas == 0", "`resource.spec` has no field `replcas`", "replicas")]
    #[case("resource['spec']['replcas'] == 0", "`resource.spec` has no", "replicas")]
    #[case("!has(resource.spec.replcas)", "`resource.spec` has no", "replicas")]
    #[case("resource.?spec.?replcas.orValue(0) == 0", "`resource.spec` has no", "replicas")]
    #[case("resource.metadata.generaton > 1", "`resource.metadata` has no", "generation")]
    #[case("resource.spec.pools[0].sise == 1", "`resource.spec.pools[]` has no", "size")]
    #[case("resource.spec.zones.east.sise == 1", "`resource.spec.zones.east` has no", "size")]
    #[case("pods.all(p, p.status.conditions.exists(c, c.tipe == 'Ready' || c.statuss))", "`c` has no", "type")]
    #[case("pods.filter(p, true).map(p, p.spec).all(s, s.nodename != '')", "`s` has no", "nodeName")]
    #[case("(pods + claims).all(it, it.metdata.name != '')", "`it` has no", "metadata")]
    #[case("size([claims[0].status.capacty]) == 1", "has no field `capacty`", "capacity")]
    #[case("workloads.all(w, w.status.readyReplica == 1)", "`w.status` has no", "readyReplicas")]
    #[case("services.all(s, s.spec.clusterIp == '')", "`s.spec` has no", "clusterIP")]
    #[case("configMaps.all(c, 'a' in c.dat)", "`c` has no", "data")]
    #[case("sizes.dbs == 1", "`sizes` has no", "db")]
    fn a_misspelt_field_is_refused(#[case] source: &str, #[case] message: &str, #[case] meant: &str) {
        let mistake = mistake("example.org/v1", "Database", source).unwrap();
        assert!(mistake.contains(message) && mistake.contains(meant), "{mistake}");
    }

    #[rstest]
    #[case("resource.kind != '' && resource.metadata.labels.anything == resource.spec.config.any.thing")]
    #[case("resource.spec.job.metadata.name == name && resource.spec.zones.all(z, resource.spec.zones[z].size > 0)")]
    #[case("has(resource.spec.ofALaterRevision) && resource.spec.ofALaterRevision.deep == 1")]
    #[case("workloads.all(w, has(w.spec.serviceName) || has(w.spec.strategy))")]
    #[case("pods.all(resource, resource.spec.containers[0].livenessProbe.exec.command[0] == namespace)")]
    #[case("pods.map(p, {'own': p.metadata.name}).all(p, p.own != '') && [].all(it, it.any)")]
    #[case("claims.all(c, c.status.capacity.storage == '1Gi') && configMaps.all(c, c.data.any == '')")]
    fn a_field_that_may_be_there_is_not(#[case] source: &str) {
        assert_eq!(mistake("example.org/v1", "Database", source), None);
    }

    #[test]
    fn a_built_in_resource_has_its_own_schema_and_an_unknown_one_none() {
        assert!(mistake("apps/v1", "StatefulSet", "resource.spec.replcas == 1").is_some());
        assert_eq!(mistake("example.org/v2", "Database", "resource.spec.replcas == 1"), None);
    }
}
