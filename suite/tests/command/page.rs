//! `index.html` of a real run, in a real browser.

use serde_json::json;

use crate::browser::Browser;
use crate::shakedown::Place;

const HOSTILE: &str =
    "</script><script>hacked=1</script><img src=hacked onerror=hacked=1><!--<script>\"'\u{1b}\u{2028}.";
/// The same, as the page spells it.
const SHOWN: &str =
    r#"</script><script>hacked=1</script><img src=hacked onerror=hacked=1><!--<script>"'\u{1b}\u{2028}."#;
const DETAIL: &str = "section:not([hidden]) .detail";

#[test]
#[ignore = "needs Chromium"]
fn browser_shows_a_run() {
    let place = Place::with_reference();
    let known = "knownFailures: [{case: hostile, check: assertion, link: 'javascript:hacked=1'}]\n";
    place.write("profile.yaml", place.read("profile.yaml") + known);
    let text = json!(HOSTILE).to_string().replace('\u{2028}', r"\u2028");
    let patch = format!("patch: {{metadata: {{annotations: {{note: {text}}}}}}}");
    place.case("hostile", &[&patch, "assert: {always: size(pods) == 0}"]).edit("hostile.yaml", "A test.", &text);
    let run = ["run", "hostile.yaml", "scale-down-up", "--profile=profile.yaml", "--set=defect=late-volume-cleanup"];
    place.run(&run).exits(1);
    let place_of = |name: &str| {
        let cases = place.summary()["cases"].take();
        cases.as_array().unwrap().iter().position(|case| case["name"] == name).unwrap() + 1
    };
    let hostile = format!("a[href='#case-{}']", place_of("hostile"));

    let mut browser = Browser::start();
    browser.open(&place.path("reports/index.html"));
    the_failure_is_shown_first(&mut browser, &place);
    a_click_shows_what_changed(&mut browser);
    the_keyboard_reaches_it_too(&mut browser);
    it_follows_the_theme_and_fits_a_phone(&mut browser);
    hostile_text_stays_text(&mut browser, &hostile);
    assert_eq!(browser.noise(), [""; 0]);

    // Escaping must be enough without the policy.
    let page = place.read("reports/index.html");
    let unguarded = page.replace("Content-Security-Policy", "nothing");
    browser.open(&place.write("unguarded.html", &unguarded).path("unguarded.html"));
    hostile_text_stays_text(&mut browser, &hostile);
    assert_eq!(browser.noise(), [""; 0]);

    // The policy must be enough without escaping. With neither, this test must notice.
    for (name, page, hacked) in [("guarded.html", &page, false), ("open.html", &unguarded, true)] {
        browser.open(&place.write(name, page.replace("</main>", &format!("</main>{HOSTILE}-->"))).path(name));
        assert_eq!(browser.value("'hacked' in window"), hacked);
        let noise = browser.noise().join("\n");
        assert!(noise.contains("console: ") && noise.contains("request: "), "{noise}");
    }
}

fn the_failure_is_shown_first(browser: &mut Browser, place: &Place) {
    let header = browser.text("header");
    let version = place.summary()["cluster"]["kubernetesVersion"].take();
    for fact in ["1 failed, 1 skipped", "late-volume-cleanup", version.as_str().unwrap(), "local", "real processes"] {
        assert!(header.contains(fact), "`{fact}` is not in: {header}");
    }
    let case = browser.text("section:not([hidden])");
    for fact in ["scale-down-up", "mounted the stale claim", "Wanted", "✕ volumes", "mounted by 2 pods"] {
        assert!(case.contains(fact), "`{fact}` is not in: {case}");
    }
    // One name, two UIDs, one volume.
    let lanes = "[...document.querySelectorAll('.row.cited .label')].map(label => label.title.split(' '))";
    let lanes: Vec<[String; 3]> = serde_json::from_value(browser.value(lanes)).unwrap();
    let [claim, old, new] = &lanes[..] else { panic!("{lanes:?}") };
    assert!(claim[0] == "PersistentVolumeClaim" && old[..2] == new[..2] && old[2] != new[2], "{lanes:?}");
    let link = browser.value("document.querySelector('section:not([hidden]) a.file').pathname");
    assert!(std::fs::read_to_string(link.as_str().unwrap()).unwrap().contains("stale claim"));
}

fn assert_shows_the_scale_down(browser: &mut Browser) {
    let change = format!("[...document.querySelector('{DETAIL} .changes li').children].map(it => it.innerText)");
    assert_eq!(browser.value(&change), json!(["spec.leaders[0].replicas", "3", "1"]));
}

fn a_click_shows_what_changed(browser: &mut Browser) {
    assert!(!browser.text(DETAIL).contains("spec.leaders[0].replicas"));
    browser.click(".row.resource button[title*='got a new spec']");
    assert_shows_the_scale_down(browser);
    let rows = "document.querySelectorAll('.row').length";
    let involved = browser.value(rows).as_u64();
    browser.click("[aria-label=Lanes] button:last-child");
    assert!(browser.value(rows).as_u64() > involved);
    browser.click(".evidence li button");
    assert!(browser.text(DETAIL).contains("evidence for volumes"));
}

fn the_keyboard_reaches_it_too(browser: &mut Browser) {
    let mut press_until = |key: &str, selector: &str| {
        let reached = (0..60).any(|_| {
            browser.press(key);
            browser.value(&format!("document.activeElement.matches({})", json!(selector))) == true
        });
        assert!(reached, "{key} never reaches {selector}");
    };
    press_until("Tab", ".verdicts a");
    press_until("Tab", ".grid button");
    press_until("ArrowUp", ".row.resource button");
    press_until("Home", ".born");
    press_until("ArrowRight", "[title*='got a new spec']");
    assert_shows_the_scale_down(browser);
    browser.press("e");
    assert!(browser.text(DETAIL).contains("evidence for volumes"));
}

fn it_follows_the_theme_and_fits_a_phone(browser: &mut Browser) {
    let [light, dark] = ["light", "dark"].map(|theme| {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": theme}]}),
        );
        browser.value("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))").as_u64().unwrap()
    });
    assert!(light > 200 && dark < 50, "{light}, {dark}");
    browser.resize(360);
    assert_eq!(browser.value("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.resize(1440);
}

fn hostile_text_stays_text(browser: &mut Browser, link: &str) {
    browser.click(link);
    assert_eq!(browser.text("section:not([hidden]) .title p"), SHOWN);
    assert!(browser.text("section:not([hidden]) .violation").contains("A known failure: javascript:hacked=1"));
    browser.click("section:not([hidden]) [aria-label=Zoom] button:last-child");
    browser.click("section:not([hidden]) .row.resource button[title*='metadata.annotations']");
    assert!(browser.text(DETAIL).contains("</script><script>hacked=1</script><img"));
    let harm = "['hacked' in window, document.images.length, [...document.links].some(it => it.protocol != 'file:')]";
    assert_eq!(browser.value(harm), json!([false, 0, false]));
}
