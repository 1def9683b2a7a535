use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rstest::rstest;
use serde_json::json;

use super::*;
use crate::fuzz::{damage, hostile, runs};

const SECRET: &str = "t0p/\"s3cr3t?>& é~~~pl4nted";

fn knowing(values: &[&str]) -> Redactor {
    let mut secrets = Secrets::default();
    values.iter().for_each(|value| secrets.add(*value));
    secrets.learn(json!({"metadata": {"name": "demo-server-0", "namespace": "shop"}}));
    secrets.redactor()
}

#[rstest]
#[case::plain(SECRET.into())]
#[case::json(r#"t0p/\"s3cr3t?>& é~~~pl4nted"#.into())]
#[case::go(r#"t0p/\"s3cr3t?\u003e\u0026 é~~~pl4nted"#.into())]
#[case::python(r#"t0p/\"s3cr3t?>& \u00e9~~~pl4nted"#.into())]
#[case::twice(r#"t0p/\\\"s3cr3t?>& é~~~pl4nted"#.into())]
#[case::url("t0p%2F%22s3cr3t%3F%3E%26+%C3%A9%7E%7E%7Epl4nted".into())]
#[case::base64(STANDARD.encode(SECRET))]
#[case::hex(hex::encode(SECRET))]
#[case::numbers(format!("{:?}", SECRET.as_bytes()).replace(['[', ']', ','], ""))]
fn a_secret_is_found_in_each_form(#[case] form: String) {
    assert_eq!(knowing(&[SECRET]).text(&format!("a <{form}> b")), "a <REDACTED> b");
}

#[rstest]
fn base64_is_found_at_each_alignment(
    #[values("", "u:", "us:", "usr:")] before: &str,
    #[values(true, false)] url: bool,
) {
    let plain = format!("{before}{SECRET}@host");
    let encoded = if url { URL_SAFE_NO_PAD.encode(plain) } else { STANDARD.encode(plain) };
    let clean = knowing(&[SECRET]).text(&encoded);
    assert!(clean.replace(MARK, "").len() <= encoded.len() - SECRET.len() * 4 / 3 + 1, "{clean}");
}

#[test]
fn what_a_cut_leaves_of_a_secret_goes_too() {
    let redactor = knowing(&["Zx81kQw7LmN4pR2vB9sT"]);
    let clean = redactor.text("got Zx81kQw7L\nQw7LmN4pR2vB9sT was sent\nsaw Zx81kQw7...");
    assert_eq!(clean, "got REDACTED\nREDACTED was sent\nsaw REDACTED...");
}

#[test]
fn the_lines_and_the_passwords_of_a_file_are_found_alone() {
    let redactor = knowing(&["first secret line\ndefault_pass = hunter2\n", "amqp://u:tiger9@demo-server-0.shop:5672"]);
    let clean = redactor.text("1 first secret line\n2 as hunter2 or tiger9\n3 at demo-server-0.shop:5672");
    assert_eq!(clean, "1 REDACTED\n2 as REDACTED or REDACTED\n3 at demo-server-0.shop:5672");
}

#[test]
fn public_values_stay_and_short_ones_go_only_as_words() {
    let text = "rabbit@demo-server-0.shop.svc:5672 in default, by administrator";
    let redactor = knowing(&["default", "5672", "demo-server-0", "demo-server-0.shop.svc", "admin", "a", ""]);
    assert_eq!(redactor.text(&format!("{text} admin")), format!("{text} REDACTED"));
}

#[rstest]
#[case("sent eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.c2lnbmF0dXJl.", "sent REDACTED")]
#[case("Authorization: Basic dTpw", "Authorization: Basic REDACTED")]
#[case("cache://:pw1@host:1/0", "cache://:REDACTED@host:1/0")]
#[case("DB_PASSWORD=pw1 --api-key=k1 user=u", "DB_PASSWORD=REDACTED --api-key=REDACTED user=u")]
#[case(r#"{"password":"a \"b\" c","user":"u"}"#, r#"{"password":"REDACTED","user":"u"}"#)]
#[case(r#""{\"token\": \"abc\"}""#, r#""{\"token\": \"REDACTED\"}""#)]
#[case("  password: pw1\nrequirepass pw2", "  password: REDACTED\nrequirepass REDACTED")]
#[case("client-key-data: QUJDREVGR0hJSktMTU5PUA==", "client-key-data: REDACTED")]
#[case(
    "-----BEGIN EC PRIVATE KEY-----\nt: AAA\nt: BBB\n-----END EC PRIVATE KEY-----",
    "-----BEGIN EC PRIVATE KEY-----\nREDACTED\nREDACTED\n-----END EC PRIVATE KEY-----"
)]
#[case("-----BEGIN PRIVATE KEY-----\nAAA\n[cut]", "-----BEGIN PRIVATE KEY-----\nREDACTED\n[cut]")]
#[case("[cut]\nBBB\n-----END PRIVATE KEY-----", "[cut]\nREDACTED\n-----END PRIVATE KEY-----")]
#[case(&STANDARD.encode("-----BEGIN RSA PRIVATE KEY-----\nAAAABBBBCCCC"), "REDACTED")]
fn a_credential_is_known_by_its_shape(#[case] text: &str, #[case] wanted: &str) {
    assert_eq!(knowing(&[]).text(text), wanted);
}

#[rstest]
#[case("wrong password: try again; token: expired")]
#[case("secret=shop/auth secretName: tls tokenFile=/run/token PWD=/home")]
#[case("resource.spec.password == 'x' && password=$(PASSWORD) ALLOW_EMPTY_PASSWORD=yes")]
#[case("https://example.org:8443/a@b")]
fn talk_of_secrets_stays(#[case] text: &str) {
    assert_eq!(knowing(&[]).text(text), text);
}

#[test]
fn objects_lose_their_passwords_and_stay_usable() {
    let objects = |password: &str, pin: Value, stored: &str, plain: &str| {
        json!([
            {"kind": "Secret", "metadata": {"name": "auth"}, "stringData": {"a": plain, "port": "5672"},
             "data": {"b": STANDARD.encode(stored)}},
            {"env": [{"name": "PGPASSWORD", "value": password}, {"name": "TLS_SECRET", "value": "auth"}],
             "args": ["--requirepass", password, "--port", "1"], "passwordSecret": "other", "rootPassword": pin,
             "data": {"name": stored}, "note": format!("{password}, {stored}, {plain}")},
        ])
    };
    let (mut value, mut secrets) = (objects("pw-one", 271_828.into(), "pw-two", "pw-three"), Secrets::default());
    secrets.learn(value.clone());
    assert!(secrets.redactor().value(&mut value, &mut HashMap::new()));
    assert_eq!(value, objects(MARK, MARK.into(), MARK, MARK));
}

const LOG: &str = "password: pw1 é\n{\"token\":\"a \\\"b\"} cache://u:pw2@host Bearer 0123456789abcdefgh\n\
    -----BEGIN PRIVATE KEY-----\nAAA\n-----END PRIVATE KEY-----\n--password pw3";

proptest::proptest! {
    #![proptest_config(runs(128))]

    #[test]
    fn fuzz_a_log_loses_its_secret_and_keeps_its_lines(damage in damage(), other in hostile()) {
        let (secret, log) = ("Zx81kQw7LmN4pR2vB9sT", damage.text(LOG));
        let text = format!("{log}{secret}{other}{log}");
        let clean = knowing(&[secret, other.as_str()]).text(&text);
        assert!(!clean.contains(secret), "{clean:?}");
        assert_eq!(clean.matches('\n').count(), text.matches('\n').count(), "{clean:?}");
    }
}
