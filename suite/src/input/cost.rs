//! How much work and memory an expression can make of its own text. The CEL library sets no limit to that.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue};
use cel::parser::Macro;
use cel::{Context, ExecutionError};

/// Our `lists.range`, with a limit on all of its calls together. CEL's own cannot be replaced, so it has another name.
const RANGE: &str = "__range__";
/// For all calls in one evaluation.
const LONGEST_RANGES: i64 = 10_000;
/// The guess for a range whose length is computed. It has a limit of its own.
const COMPUTED_RANGE: f64 = 100.0;

/// The most that a value can have. One from outside counts as a single item.
#[derive(Clone, Copy)]
struct Bound {
    /// Its characters, or its items.
    length: f64,
    /// Those of all that it holds.
    size: f64,
}

const ONE: Bound = Bound { length: 1.0, size: 1.0 };

/// The characters and items that `expression` may come to handle.
pub fn cost(expression: &IdedExpr) -> f64 {
    let mut estimate = Estimate { cost: 0.0, times: 1.0, loop_variables: HashMap::new() };
    estimate.of(expression);
    estimate.cost
}

struct Estimate<'a> {
    cost: f64,
    /// How often the present node is evaluated.
    times: f64,
    loop_variables: HashMap<&'a str, Bound>,
}

impl<'a> Estimate<'a> {
    fn of(&mut self, node: &'a IdedExpr) -> Bound {
        let bound = match &node.expr {
            Expr::Literal(LiteralValue::String(text)) => flat(text.inner().len() as f64),
            Expr::Literal(LiteralValue::Bytes(bytes)) => flat(bytes.inner().len() as f64),
            Expr::Ident(name) => self.loop_variables.get(name.as_str()).copied().unwrap_or(ONE),
            Expr::Select(select) => flat(self.of(&select.operand).size),
            Expr::List(list) => self.collection(list.elements.len(), &list.elements),
            Expr::Map(map) => self.collection(map.entries.len(), children(node)),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(each) => {
                let (range, start) = (self.of(&each.iter_range), self.of(&each.accu_init));
                let (times, outer) = (self.times, self.loop_variables.clone());
                let item = flat(range.size / range.length);
                let names = [&each.iter_var].into_iter().chain(&each.iter_var2);
                self.loop_variables.extend(names.map(|name| (name.as_str(), item)));
                self.loop_variables.remove(each.accu_var.as_str());
                self.times *= range.length;
                let step = self.of(&each.loop_step);
                self.times = times;
                let gathered = match &each.accu_init.expr {
                    Expr::Literal(_) => ONE,
                    _ => Bound { length: range.length.max(start.length), size: start.size + range.length * step.size },
                };
                self.loop_variables.insert(&each.accu_var, gathered);
                let result = self.of(&each.result);
                self.loop_variables = outer;
                result
            }
            _ => ONE,
        };
        self.cost += self.times * bound.size;
        bound
    }

    fn collection(&mut self, length: usize, parts: impl IntoIterator<Item = &'a IdedExpr>) -> Bound {
        let size: f64 = parts.into_iter().map(|part| self.of(part).size).sum();
        Bound { length: (length as f64).max(1.0), size: size.max(1.0) }
    }

    fn call(&mut self, call: &'a CallExpr) -> Bound {
        let operands: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).map(|it| self.of(it)).collect();
        let size: f64 = operands.iter().map(|it| it.size).sum();
        match (call.func_name.as_str(), &operands[..]) {
            (RANGE, [_]) => match call.args.first().map(|length| &length.expr) {
                Some(Expr::Literal(LiteralValue::Int(length))) => flat(*length.inner() as f64),
                _ => flat(COMPUTED_RANGE),
            },
            ("replace", [text, old, new, ..]) => {
                let known = matches!(call.args[0].expr, Expr::Literal(_));
                flat(text.size * (new.size / if known { old.size } else { 1.0 }).max(1.0))
            }
            ("join", [list, separator]) => flat(list.size + list.length * separator.size),
            ("_+_", [left, right]) => Bound { length: left.length + right.length, size },
            ("_==_" | "_!=_" | "_<_" | "_<=_" | "_>_" | "_>=_" | "_&&_" | "_||_" | "!_" | "@in" | "size", _) => ONE,
            _ => flat(size),
        }
    }
}

fn flat(size: f64) -> Bound {
    Bound { length: size.max(1.0), size: size.max(1.0) }
}

/// The operands of any node but a loop, whose parts see other variables.
pub fn children(node: &IdedExpr) -> Vec<&IdedExpr> {
    match &node.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::Map(map) => Vec::from_iter(map.entries.iter().flat_map(|entry| match &entry.expr {
            EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
            EntryExpr::StructField(field) => vec![&field.value],
        })),
        _ => vec![],
    }
}

/// Turns each call of `lists.range`, however it is spelt, into one of [`RANGE`].
pub fn range_renaming() -> Macro {
    Macro::receiver("range", 1, |helper, target, args| match target.as_ref().map(|target| &target.expr) {
        Some(Expr::Ident(name)) if name.trim_start_matches('.') == "lists" => {
            let call = CallExpr { func_name: RANGE.to_owned(), target: None, args: std::mem::take(args) };
            Ok(Some(helper.next_expr(Expr::Call(call))))
        }
        _ => Ok(None),
    })
}

/// Defines [`RANGE`] for one evaluation.
pub fn define_range(context: &mut Context<'_, '_>) {
    let numbered = AtomicI64::new(0);
    let range = move |length: i64| match numbered.fetch_add(length.clamp(0, LONGEST_RANGES + 1), Ordering::Relaxed) {
        before if (0..=LONGEST_RANGES - before).contains(&length) => Ok(Vec::from_iter(0..length).into()),
        _ => Err::<cel::Value, _>(ExecutionError::function_error(
            "lists.range",
            format!("all ranges together may have from 0 to {LONGEST_RANGES} items"),
        )),
    };
    context.add_function(RANGE, range).expect("no function has that name");
}
