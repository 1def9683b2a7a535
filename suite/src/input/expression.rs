//! CEL expressions and the variables that they see.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{Expr, IdedExpr};
use cel::{Context, Env, ExecutionError, Program, extensions};
use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::cost::{children, cost, define_range, range_renaming};
use super::field_check::unknown_field;
use super::{Error, Schemas, nearest};
use crate::problem::Problem;

const NAMESPACE: &str = "__namespace__";
const LONGEST: usize = 4096;
/// Loops within loops multiply an expression's cost.
const DEEPEST_LOOPS: usize = 4;
const COSTLIEST: f64 = 1e6;
/// The parser's own limit lies beyond the end of a thread's stack.
const DEEPEST_BRACKETS: isize = 16;
const TYPE_NAMES: [&str; 10] = ["int", "uint", "double", "bool", "string", "bytes", "list", "map", "type", "null_type"];
const NAMESPACES: [&str; 4] = ["math", "lists", "strings", "optional"];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    for extension in [extensions::strings, extensions::lists, extensions::math] {
        env.add_extension(extension).expect("the stock extensions do not clash");
    }
    env.add_macro(range_renaming()).expect("no macro has that name");
    Arc::new(env)
});

/// The variables of an expression.
#[derive(Clone, Debug, Default)]
pub struct Vars(BTreeMap<String, Arc<Value>>);

impl Vars {
    /// These variables and one more.
    pub fn with(&self, name: &str, value: impl Serialize) -> Self {
        let mut vars = self.clone();
        vars.0.insert(name.to_owned(), Arc::new(serde_json::to_value(value).expect("variables are JSON data")));
        vars
    }
}

/// An expression read a key that its map does not have.
struct MissingKey(String);

/// A CEL expression.
#[derive(Clone, JsonSchema)]
#[schemars(with = "String", extend("type" = ["string", "integer", "boolean"]))]
pub struct Expression {
    source: String,
    program: Arc<Program>,
    /// The variables that it takes from outside.
    free: Vec<String>,
}

impl Expression {
    pub fn parse(source: &str) -> Result<Self, Problem> {
        let source = source.trim();
        if source.len() > LONGEST {
            return Err(Problem::new(format!("an expression may have at most {LONGEST} characters")).cure("shorten it"));
        }
        let step = |c: char| isize::from("([{".contains(c)) - isize::from(")]}".contains(c));
        let nest = |depth: isize, c: char| Some((depth + step(c)).max(0)).filter(|depth| *depth <= DEEPEST_BRACKETS);
        if source.chars().try_fold(0, nest).is_none() {
            return Err(
                Problem::new(format!("an expression may nest at most {DEEPEST_BRACKETS} brackets")).cure("split it")
            );
        }
        let program = ENV.compile(&rename(source)).map_err(|errors| {
            let why = errors.errors.first().map_or("", |error| error.msg.split(" expecting ").next().unwrap_or(""));
            Problem::new(format!("`{source}` is not valid CEL ({why})"))
                .cure("check its operators, quotes and brackets")
        })?;
        let mut free = Vec::new();
        if scan(program.expression(), &[], &mut free) > DEEPEST_LOOPS {
            return Err(Problem::new(format!("`{source}` nests more than {DEEPEST_LOOPS} loops")).cure("split it"));
        }
        if cost(program.expression()) > COSTLIEST {
            let message = format!("`{source}` is too costly: it could process over {COSTLIEST} characters and items");
            return Err(Problem::new(message).cure("simplify it"));
        }
        Ok(Self { source: source.to_owned(), program: Arc::new(program), free })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn reads(&self, variable: &str) -> bool {
        self.free.iter().any(|name| name == variable)
    }

    /// Refuses a variable that will not exist, without evaluating anything.
    pub fn check(&self, vars: &Vars) -> Result<(), Error> {
        match self.free.iter().find(|name| !vars.0.contains_key(*name)) {
            Some(name) => {
                Err(self.error(format!("there is no variable `{name}` here")).cure(nearest(name, vars.0.keys())))
            }
            None => Ok(()),
        }
    }

    pub fn evaluate(&self, vars: &Vars) -> Result<Value, Error> {
        self.run(vars)?.map_err(|MissingKey(key)| {
            let maps = self.free.iter().filter_map(|name| vars.0[name].as_object());
            self.error(format!("there is no key `{key}`")).cure(nearest(&key, maps.flat_map(|map| map.keys())))
        })
    }

    /// Whether the expression is true. One that reads a field that is not there, such as an early status, is false.
    pub fn holds(&self, vars: &Vars) -> Result<bool, Error> {
        match self.run(vars)? {
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(other) => Err(self.error(format!("it returns {other}")).cure("make it return true or false")),
            Err(_) => Ok(false),
        }
    }

    /// A clause that names the field whose absence makes the expression false, or nothing.
    pub fn missing_field(&self, vars: &Vars) -> String {
        let field = self.run(vars).ok().and_then(Result::err);
        field.map(|MissingKey(field)| format!(", as the field `{field}` is missing")).unwrap_or_default()
    }

    /// Refuses a field that the objects can never have, without evaluating anything.
    pub fn check_fields(&self, schemas: &Schemas) -> Result<(), Error> {
        let Some(unknown) = unknown_field(self.program.expression(), schemas) else { return Ok(()) };
        let why = format!("`{}` has no field `{}`", unknown.parent, unknown.field);
        Err(self.error(why).cure(nearest(unknown.field, unknown.known)))
    }

    fn run(&self, vars: &Vars) -> Result<Result<Value, MissingKey>, Error> {
        self.check(vars)?;
        let mut context = Context::with_env(ENV.clone());
        for name in &self.free {
            context.add_variable_from_value(if name == "namespace" { NAMESPACE } else { name }, to_cel(&vars.0[name]));
        }
        define_range(&mut context);
        match self.program.execute(&context) {
            Ok(value) => value
                .json()
                .map(Ok)
                .map_err(|error| self.error(error).cure("make it return text, a number, a boolean, a list or a map")),
            Err(ExecutionError::NoSuchKey(key)) => Ok(Err(MissingKey(key.to_string()))),
            Err(error) => Err(self.error(error).cure("check the function's name and the types of its operands")),
        }
    }

    fn error(&self, why: impl fmt::Display) -> Error {
        Error::new(format!("in `{}`: {why}", self.source)).about(&self.source)
    }
}

/// CEL reserves the word `namespace`, but it is the one that people expect. So it goes by another name inside.
fn rename(source: &str) -> Cow<'_, str> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(\\.|[^"])*"|'(\\.|[^'])*'|(\.[?\s]*)?\w+"#).expect("the pattern is valid"));
    TOKEN.replace_all(source, |token: &Captures<'_>| {
        if &token[0] == "namespace" { NAMESPACE } else { &token[0] }.to_owned()
    })
}

/// Whole numbers become signed, as in Kubernetes, so that `size - 1` needs no cast.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or(f64::NAN).into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(map) => {
            map.iter().map(|(key, item)| (key.clone(), to_cel(item))).collect::<HashMap<_, _>>().into()
        }
    }
}

/// Collects the free variables, and returns how deep the loops nest.
fn scan(node: &IdedExpr, bound: &[&str], free: &mut Vec<String>) -> usize {
    match &node.expr {
        Expr::Ident(name) => {
            let known = [bound, &TYPE_NAMES, &NAMESPACES].concat().contains(&name.as_str());
            let name = name.replace(NAMESPACE, "namespace");
            if !known && !name.starts_with('@') && !free.contains(&name) {
                free.push(name);
            }
        }
        Expr::Comprehension(each) => {
            let mut inner = [bound, &[each.iter_var.as_str(), each.accu_var.as_str()]].concat();
            inner.extend(each.iter_var2.as_deref());
            let outside = scan(&each.iter_range, bound, free).max(scan(&each.accu_init, bound, free));
            let inside = [&each.loop_cond, &each.loop_step, &each.result].map(|part| scan(part, &inner, free));
            return outside.max(1 + inside.into_iter().max().unwrap_or(0));
        }
        _ => {}
    }
    children(node).into_iter().map(|child| scan(child, bound, free)).max().unwrap_or(0)
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

impl Serialize for Expression {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.source)
    }
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&super::text::scalar(deserializer)?).map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn vars() -> Vars {
        Vars::default().with("size", 3_u32).with("resource", json!({"status": {"conditions": [{"type": "Ready"}]}}))
    }

    #[test]
    fn sizes_are_signed_and_loops_bind_their_variable() {
        assert_eq!(Expression::parse("math.greatest(size - 5, -1)").unwrap().evaluate(&vars()).unwrap(), -1);
        let ready = Expression::parse("resource.status.conditions.exists(c, c.type == 'Ready')").unwrap();
        assert!(ready.holds(&vars()).unwrap());
    }

    #[test]
    fn namespace_is_a_variable_a_field_and_plain_text() {
        let vars = Vars::default().with("namespace", "a").with("pod", json!({"namespace": "b"}));
        let expression = Expression::parse("namespace + pod.namespace + ' namespace'").unwrap();
        assert_eq!(expression.evaluate(&vars).unwrap(), "ab namespace");
        assert_eq!(Expression::parse("true?namespace:pod. namespace").unwrap().evaluate(&vars).unwrap(), "a");
        assert!(Expression::parse("pod.\n  namespace == 'b'").unwrap().holds(&vars).unwrap());
    }

    #[test]
    fn a_missing_field_is_false_but_a_misspelt_variable_is_an_error() {
        assert!(!Expression::parse("resource.status.phase == 'Up'").unwrap().holds(&vars()).unwrap());
        let error = Expression::parse("resorce.status.phase == 'Up'").unwrap().holds(&vars()).unwrap_err();
        assert!(error.to_string().contains("did you mean `resource`?"), "{error}");
        assert!(Expression::parse("size").unwrap().holds(&vars()).is_err());
        assert!(Expression::parse("size +").unwrap_err().message.contains("not valid CEL"));
    }

    #[test]
    fn a_range_works_and_is_limited_however_it_is_spelt() {
        for range in ["lists.range", "lists . range", "lists\n  .range", ".lists.range", "(lists).range"] {
            let evaluate = |length: &str| Expression::parse(&format!("{range}({length})")).unwrap().evaluate(&vars());
            assert_eq!(evaluate("3").unwrap(), json!([0, 1, 2]), "{range}");
            assert!(evaluate("size * 9999").unwrap_err().to_string().contains("10000 items"), "{range}");
        }
    }

    #[test]
    fn an_expression_cannot_make_much_of_little() {
        let evaluate = |source: &str| {
            let expression = Expression::parse(source).map_err(Error::from);
            expression.and_then(|it| it.evaluate(&vars())).map_err(|error| error.to_string())
        };
        let hundred = format!("[{}]", "0,".repeat(100));
        for costly in [
            "lists.range(9999).map(a, lists.range(9999))".to_owned(),
            "lists . range(9999).map(a, (lists).range(9999))".to_owned(),
            format!("'aa'{}", ".replace('a', 'aa')".repeat(25)),
            format!("['aa']{}", ".map(a, a + a)".repeat(25)),
            format!("{hundred}.all(a, {hundred}.all(b, {hundred}.all(c, {hundred}.all(d, true))))"),
        ] {
            assert!(evaluate(&costly).unwrap_err().contains("simplify it"), "{costly}");
        }
        assert!(evaluate("lists.range(size * 99).map(a, lists.range(a))").unwrap_err().contains("10000 items"));
        let hosts = "lists.range(size).map(it, 'db-' + string(it) + '.db.svc.cluster.local:6379').join(',')";
        assert_eq!(evaluate(&format!("{hosts}.replace('.db.svc.cluster.local:6379', '')")).unwrap(), "db-0,db-1,db-2");
    }
}
