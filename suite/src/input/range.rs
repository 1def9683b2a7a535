//! `lists.range`, with a limit on all of its calls together. CEL's own cannot be replaced, so ours has another name.

use std::sync::atomic::{AtomicI64, Ordering};

use cel::common::ast::{CallExpr, Expr};
use cel::parser::Macro;
use cel::{Context, ExecutionError};

/// What `lists.range` is called in the syntax tree.
pub const RANGE: &str = "__range__";
/// For all calls in one evaluation.
const LONGEST: i64 = 10_000;

/// Turns each call of `lists.range`, however it is spelt, into one of [`RANGE`].
pub fn renaming() -> Macro {
    Macro::receiver("range", 1, |helper, target, args| match target.as_ref().map(|target| &target.expr) {
        Some(Expr::Ident(name)) if name.trim_start_matches('.') == "lists" => {
            let call = CallExpr { func_name: RANGE.to_owned(), target: None, args: std::mem::take(args) };
            Ok(Some(helper.next_expr(Expr::Call(call))))
        }
        _ => Ok(None),
    })
}

/// Defines [`RANGE`] for one evaluation.
pub fn define(context: &mut Context<'_, '_>) {
    let numbered = AtomicI64::new(0);
    let range = move |length: i64| match numbered.fetch_add(length.clamp(0, LONGEST + 1), Ordering::Relaxed) {
        before if (0..=LONGEST - before).contains(&length) => Ok(Vec::from_iter(0..length).into()),
        _ => Err::<cel::Value, _>(ExecutionError::function_error(
            "lists.range",
            format!("all ranges together may have from 0 to {LONGEST} items"),
        )),
    };
    context.add_function(RANGE, range).expect("no function has that name");
}
