//! The topology: for each group, wanted beside seen.

use serde::{Deserialize, Serialize};

use super::{list, membership};
use crate::history::{State, Tracked};

/// One group.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Row {
    pub group: String,
    pub wanted: u32,
    pub pods: usize,
    pub ready: usize,
    /// Unknown without a reading of the members since the pods last changed.
    pub joined: Option<usize>,
    /// Which pods are amiss.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
}

pub fn rows(state: &State) -> Vec<Row> {
    let found = state.readings.members.as_ref().and_then(|(_, answer)| answer.as_ref().ok());
    let row = |(index, group): (usize, &crate::case::Group)| {
        let pods = state.pods(index);
        let joined =
            |pod: &Tracked| found.is_none_or(|found| found.iter().any(|member| membership::is_id_of(&member.id, pod)));
        let note = |label: &str, amiss: &dyn Fn(&Tracked) -> bool| {
            let names = list(pods.iter().filter(|pod| amiss(pod)).map(|pod| &pod.name));
            (!names.is_empty()).then(|| format!("{label}: {names}"))
        };
        let notes =
            [note("not ready", &|pod| !pod.serves()), note("never joined", &|pod| pod.serves() && !joined(pod))];
        Row {
            group: group.name.clone(),
            wanted: state.wanted.sizes[index],
            pods: pods.len(),
            ready: pods.iter().filter(|pod| pod.serves()).count(),
            joined: found.map(|_| pods.iter().filter(|pod| joined(pod)).count()),
            note: notes.into_iter().flatten().collect::<Vec<_>>().join("; "),
        }
    };
    state.script.groups.iter().enumerate().map(row).collect()
}

/// The rows as lines of aligned text, under a heading.
pub fn table(rows: &[Row]) -> Vec<String> {
    let width = rows.iter().map(|row| row.group.chars().count()).fold("follower".len(), usize::max);
    let line = |row: &Row| {
        let ready =
            if row.ready == row.pods { row.ready.to_string() } else { format!("{} of {}", row.ready, row.pods) };
        let joined = row.joined.map_or("-".into(), |joined| joined.to_string());
        let Row { group, wanted, note, .. } = row;
        format!("{group:width$}  {wanted:>6}  {ready:>10}  {joined:>6}   {note}").trim_end().to_owned()
    };
    let heading = (!rows.is_empty()).then(|| format!("{:width$}  wanted       ready  joined", "group"));
    heading.into_iter().chain(rows.iter().map(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::super::story::Story;
    use super::*;

    #[test]
    fn the_table_tells_who_is_not_ready_and_who_never_joined() {
        let mut story = Story::settled(3, "asksMembers: true");
        let heading = "group     wanted       ready  joined";
        assert_eq!(table(&rows(&story.state())), [heading, "db             3           3       -"]);
        story.scale(4).unready("db-2").members(&["db-0"], crate::profile::Role::Leader);
        let line = "db             4      2 of 3       1   not ready: db-2; never joined: db-1";
        assert_eq!(table(&rows(&story.state())), [heading, line]);
        assert!(table(&[]).is_empty());
    }
}
