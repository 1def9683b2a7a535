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
#[case("dsn bob:pw1@tcp(db:3306)/app bob:pw2@db:1/app", "dsn bob:REDACTED@tcp(db:3306)/app bob:REDACTED@db:1/app")]
#[case("jdbc:oracle:thin:bob/pw1@db Uid=bob;Pwd=pw2;", "jdbc:oracle:thin:bob/REDACTED@db Uid=bob;Pwd=REDACTED;")]
#[case("pg://bob:p/w@1@db/app,pg://bob:12/pw@db", "pg://bob:REDACTED@db/app,pg://bob:REDACTED@db")]
#[case("<a><password>p w</password><user>u</user></a>", "<a><password>REDACTED</password><user>u</user></a>")]
#[case(
    "<secret_key a=\"b\">\n <![CDATA[p<w]]>\n</secret_key>",
    "<secret_key a=\"b\">\n <![CDATA[REDACTED]]>\n</secret_key>"
)]
#[case("<name>db.password</name>\n<value>pw1</value>", "<name>db.password</name>\n<value>REDACTED</value>")]
#[case(r#"<p name="password" value="p w"/>"#, r#"<p name="password" value="REDACTED"/>"#)]
#[case("- name: DB_PW\n  value: pw1", "- name: DB_PW\n  value: REDACTED")]
#[case("ALTER ROLE u PASSWORD 'p''w';", "ALTER ROLE u PASSWORD 'REDACTED';")]
#[case("create user u identified with x by 'pw1'", "create user u identified with x by 'REDACTED'")]
#[case("user bob on >pw1 ~*\ntls-key-file-pass pw2", "user bob on >REDACTED ~*\ntls-key-file-pass REDACTED")]
#[case("mkdir -p data; cli -p 6379 -a 'a pw' ping", "mkdir -p data; cli -p 6379 -a 'REDACTED' ping")]
#[case("cli -a word --pass pw1 -pPw12 -u bob:pw3", "cli -a REDACTED --pass REDACTED -pREDACTED -u bob:REDACTED")]
#[case("kubectl exec db -- mysql -pword", "kubectl exec db -- mysql -pREDACTED")]
#[case("exec: [cli, -p, word]", "exec: [cli, -p, REDACTED]")]
fn a_credential_is_known_by_its_shape(#[case] text: &str, #[case] wanted: &str) {
    assert_eq!(knowing(&[]).text(text), wanted);
}

#[rstest]
#[case("wrong password: try again; token: expired")]
#[case("secret=shop/auth secretName: tls tokenFile=/run/token PWD=/home")]
#[case("resource.spec.password == 'x' && password=$(PASSWORD) ALLOW_EMPTY_PASSWORD=yes")]
#[case("https://example.org:8443/a@b")]
#[case("docker-pullable://registry:5000/db@sha256:12ab db:1.2@sha256:12ab mailto:a@b.test node@db:25672")]
#[case("cp -a conf /etc && cli -a $PW -p 6379 -u bob --no-password status -pprof -a 10.0.0.1:80")]
#[case("<user>bob</user> <passwordFile>/run/a</passwordFile> the pod is identified by its name")]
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

#[test]
fn a_secret_that_is_part_of_a_name_stays_only_in_that_name() {
    let objects = |secret: &str| {
        json!([{"kind": "Secret", "metadata": {"name": "lily-settings"}, "stringData": {"a": secret, "user": "store"}},
               {"image": "store:1", "labels": {"app": "lily"}, "note": format!("store: {secret} in lily-settings-0")}])
    };
    let (mut value, mut secrets) = (objects("lily"), Secrets::default());
    secrets.learn(value.clone());
    let redactor = secrets.redactor();
    redactor.value(&mut value, &mut HashMap::new());
    assert_eq!(value, objects(MARK));
    let log = format!("as bob with lily, or {}; password=lily-settings", STANDARD.encode("lily"));
    assert_eq!(redactor.text(&log), "as bob with REDACTED, or REDACTED; password=REDACTED");
}

#[test]
fn the_arguments_of_a_command_and_the_values_of_the_user_lose_their_passwords() {
    let command = |[a, p, u, pin]: [&str; 4]| {
        json!([
            "cli",
            "-a",
            a,
            format!("-p{p}"),
            "-u",
            format!("bob:{u}"),
            "-p",
            6379,
            "-u",
            "bob:${{ values.x }}",
            "--pw",
            pin
        ])
    };
    let (mut value, mut secrets) = (command(["first", "2nd-pw", "third", "pin"]), Secrets::default());
    secrets.learn(value.clone());
    secrets.learn_variable("pw", "fourth");
    secrets.learn(json!({"image": "db:0a1b2c3d4e5f"}));
    ["Fifth555x", "0a1b2c3d4e5f", "premium-rwo2", "/tmp/Ab12Cd34"].iter().for_each(|value| secrets.guess(value));
    secrets.guess_words(json!(["sh", "-c", "login 'Sixth666x' | sha256sum"]));
    let redactor = secrets.redactor();
    redactor.value(&mut value, &mut HashMap::new());
    assert_eq!(value, command([MARK; 4]));
    let public = "0a1b2c3d4e5f premium-rwo2 /tmp/Ab12Cd34 sha256sum";
    let clean = redactor.text(&format!("first 2nd-pw third fourth Fifth555x Sixth666x {public}"));
    assert_eq!(clean, format!("{}{public}", "REDACTED ".repeat(6)));
}

const LOG: &str = "password: pw1 é\n{\"token\":\"a \\\"b\"} cache://u:pw2@host Bearer 0123456789abcdefgh\n\
    -----BEGIN PRIVATE KEY-----\nAAA\n-----END PRIVATE KEY-----\n--password pw3 -a 'pw é' -pPw4é\n<pwd>\né</pwd> u:é/@tcp(h)";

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
