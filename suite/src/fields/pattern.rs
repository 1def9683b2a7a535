//! Text that matches a regular expression.

use regex_syntax::hir::{Class, Hir, HirKind};

/// A pattern that needs more characters than this is not worth trying.
const LONGEST: usize = 256;

/// A short match. Another `variant` takes other characters and alternatives, where there are any.
pub fn example(pattern: &str, variant: usize) -> Option<String> {
    write(&regex_syntax::parse(pattern).ok()?, variant)
}

fn write(hir: &Hir, variant: usize) -> Option<String> {
    let text = match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => String::new(),
        HirKind::Literal(literal) => String::from_utf8(literal.0.to_vec()).ok()?,
        HirKind::Class(Class::Unicode(class)) => {
            let allows = |c: &char| class.ranges().iter().any(|range| (range.start()..=range.end()).contains(c));
            let plain: Vec<_> = ('1'..='9').chain('a'..='z').chain('A'..='Z').filter(allows).collect();
            plain.get(variant % plain.len().max(1)).copied().or(('!'..='~').find(allows))?.into()
        }
        HirKind::Class(Class::Bytes(_)) => return None,
        HirKind::Repetition(repetition) => {
            let times = if repetition.max.is_none() { repetition.min.max(1) } else { repetition.min };
            write(&repetition.sub, variant)?.repeat((times as usize).min(LONGEST + 1))
        }
        HirKind::Capture(capture) => write(&capture.sub, variant)?,
        HirKind::Concat(parts) => parts.iter().map(|part| write(part, variant)).collect::<Option<_>>()?,
        HirKind::Alternation(choices) => write(&choices[variant % choices.len()], variant)?,
    };
    (text.len() <= LONGEST).then_some(text)
}
