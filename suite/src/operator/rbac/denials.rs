//! Noticing that the operator was denied a right which we took from it. All that it does from then on is our doing.
//!
//! Its log is the one place where that shows on every cluster, since client libraries quote the API server's answer.

use std::sync::{LazyLock, OnceLock};

use regex::{Regex, regex};
use tokio::sync::watch;

use super::rule::Rule;
use crate::operator::Error;

/// The API server's words. A log may have escaped the quotes.
static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    let words = "system:serviceaccount:([a-z0-9-]+):[a-z0-9.-]+' cannot ([a-z]+) resource '([a-z0-9./-]+)' \
                 in API group '([a-z0-9.-]*)' (?:at the cluster scope|in the namespace '([a-z0-9-]+))";
    Regex::new(&words.replace('\'', r#"\\*""#)).expect("this is a regular expression")
});

/// The rules that the operator's manifests bind cluster-wide, and those that it has there.
#[derive(Default)]
pub struct Withheld {
    pub(super) asked: Vec<Rule>,
    pub(super) granted: Vec<Rule>,
    /// It never had a cluster-wide right, and `scope: cluster` alone would give it none.
    pub(super) no_roles: bool,
}

impl Withheld {
    /// For an operator that lists no roles on an existing cluster. Only a request for its `own` kinds, each a plural and
    /// a group, shows that it looks beyond its namespace. It may well do without any other right.
    pub fn without_roles(own: Vec<(String, String)>) -> Self {
        let asked = own.into_iter().map(|(plural, group)| Rule::whole(plural, group)).collect();
        Self { asked, granted: Vec::new(), no_roles: true }
    }
}

/// Reads the log of one case's operator.
pub struct Denials {
    namespace: String,
    withheld: OnceLock<Withheld>,
    /// What the operator first asked for in vain, and the cure.
    first: watch::Sender<Option<(String, &'static str)>>,
}

impl Denials {
    pub fn new(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), withheld: OnceLock::new(), first: watch::Sender::default() }
    }

    pub fn expect(&self, withheld: Withheld) {
        self.withheld.get_or_init(|| withheld);
    }

    pub fn read(&self, line: &[u8]) {
        let Some(withheld) = self.withheld.get().filter(|it| !it.asked.is_empty()) else { return };
        if let Some(denial) = self.find(withheld, &String::from_utf8_lossy(line)) {
            self.first.send_if_modified(|first| first.is_none() && first.replace(denial).is_none());
        }
    }

    fn find(&self, withheld: &Withheld, line: &str) -> Option<(String, &'static str)> {
        const WIDEN: &str = "if it needs that, set `operator.scope: cluster`";
        const NARROW: &str = "have it watch only `${{ namespace }}`, and check the spelling of that flag or variable; \
                              or set `operator.scope: cluster`";
        const LIST_ROLES: &str = "have it watch only `${{ namespace }}`, and check the spelling of that flag or \
                                  variable; or list its roles under `run.rbac` and set `operator.scope: cluster`";
        let escalation =
            regex!(r"clusterrole(binding)?s\.rbac.* is attempting to grant RBAC permissions not currently held");
        if !withheld.no_roles && escalation.is_match(line) {
            return Some(("grant rights in the whole cluster".to_owned(), WIDEN));
        }
        let found = DENIAL.captures(line)?;
        let [home, verb, resource, group, place] = [1, 2, 3, 4, 5].map(|at| found.get(at).map_or("", |it| it.as_str()));
        let allows = |rules: &[Rule]| rules.iter().any(|rule| rule.allows(verb, group, resource));
        if home != self.namespace || place == self.namespace || !allows(&withheld.asked) || allows(&withheld.granted) {
            return None;
        }
        let place = if place.is_empty() { "the whole cluster".to_owned() } else { format!("the namespace {place}") };
        let cure = match verb {
            _ if withheld.no_roles => LIST_ROLES,
            "list" | "watch" => NARROW,
            _ => WIDEN,
        };
        Some((format!("{verb} {resource} in {place}"), cure))
    }

    /// The first denial, if there has been one.
    pub fn first(&self) -> Option<Error> {
        let (request, cure) = self.first.borrow().clone()?;
        let problem =
            format!("the profile says `operator.scope: namespace`, so the operator was not allowed to {request}");
        Some(Error::start(problem, cure, ""))
    }

    /// Resolves at the first denial.
    pub async fn next(&self) -> Error {
        let _ = self.first.subscribe().wait_for(Option::is_some).await;
        self.first().expect("the wait ends only at a denial")
    }
}
