//! Which operator a command tests, when no flag names one.

use crate::shakedown::{Place, Ran};

/// The reference profile under another name, as `shakedown.yaml`, and a case that is skipped with no cluster.
fn beside_a_profile() -> Place {
    let place = Place::with_reference();
    place.write("shakedown.yaml", place.read("profile.yaml").replace("name: reference\n", "name: mine\n"));
    place.case("skipped", &["scale: {group: first, to: 0}"]);
    place
}

fn first_line(ran: Ran) -> String {
    ran.stdout.lines().next().unwrap_or_else(|| panic!("it printed only:\n{}", ran.stderr)).to_owned()
}

#[test]
fn the_folders_profile_is_used_unless_another_is_named_and_the_first_line_says_which() {
    let place = beside_a_profile();
    for command in ["run", "shrink"] {
        assert_eq!(
            first_line(place.run(&[command, "skipped.yaml"])),
            "Testing the operator `mine`, from shakedown.yaml"
        );
        assert_eq!(place.summary()["operator"]["name"], "mine");
    }
    assert_eq!(first_line(place.run(&["lint"])), "ok    shakedown.yaml: the operator mine");
    let named = place.run(&["run", "skipped.yaml", "--profile=profile.yaml"]);
    assert_eq!(first_line(named), "Testing the operator `reference`, from profile.yaml");

    std::fs::remove_file(place.path("shakedown.yaml")).unwrap();
    let bundled = place.run(&["run", "skipped.yaml"]);
    assert_eq!(first_line(bundled), "Testing the operator `reference`, from the bundled profile");
}

#[test]
fn a_wrong_profile_in_the_folder_is_refused_by_every_command() {
    let place = beside_a_profile();
    place.edit("shakedown.yaml", "timing:", "timming:");
    for command in [&["run"][..], &["explore"], &["shrink", "idle"], &["lint"], &["doctor"]] {
        let mut command = place.command(command);
        command.env("SHAKEDOWN_CACHE_DIR", place.path("cache")).env("SHAKEDOWN_OFFLINE", "1");
        Ran::of(&mut command).exits(2).says(&["shakedown.yaml:", "`timing`"]);
    }
}

#[test]
fn a_misspelt_variable_is_refused_and_no_flags_own_is() {
    let place = Place::new();
    let ran = Ran::of(place.command(&["run"]).env("SHAKEDOWN_PROFLE", "mine.yaml"));
    ran.exits(2).says(&["SHAKEDOWN_PROFLE", "did you mean `SHAKEDOWN_PROFILE`?"]);
    assert!(!place.path("reports").exists());

    let commands = ["run", "explore", "shrink", "replay", "merge", "list", "init", "doctor", "lint"];
    let help: String = commands.iter().map(|command| place.run(&[command, "--help"]).exits(0).stdout).collect();
    let variable = regex::Regex::new("SHAKEDOWN_[A-Z_]+").unwrap();
    assert!(variable.find_iter(&help).count() > 30, "{help}");
    Ran::of(place.command(&["schema"]).envs(variable.find_iter(&help).map(|name| (name.as_str(), "")))).exits(0);
}
