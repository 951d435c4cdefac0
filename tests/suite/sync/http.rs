//! Servers that fail, refuse, or quote the request.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use scenelog::{Remote, Store};

use super::mock::{Mock, Reply, Request, error, serve};
use super::site::{SECRET, Site, assert_refused, cause_of, is_alone, reading};
use super::site::{s3_endpoint, s3_remote, store_of, sync};
use crate::files::volumes::large;
use crate::support::{Place, eventually, files, stored, tick};

fn assert_holds(remote: &Remote, store: &Store) {
    let replica = Store::in_memory().unwrap();
    sync(&replica, remote).unwrap();
    assert!(stored(&replica) == stored(store));
    assert_eq!(store.info().remote.unwrap().to_send, 0);
}

#[test]
fn a_server_that_ignores_create_if_absent_is_given_no_message() {
    let (mock, store) = (Mock::new(), store_of([tick(1)]));
    let ignore = |request: &Request, objects: &mut _| {
        Some(serve(&Request { headers: [].into(), ..request.clone() }, objects))
    };
    mock.fail(ignore);
    assert_refused(&store, &mock.remote(), "it ignores create-if-absent");
    let probe = format!("scene/probes/{:016x}", store.info().store_id);
    assert_eq!(Vec::from_iter(mock.state().objects.keys()), [&probe]);

    // It may also begin to do so later.
    mock.mend();
    sync(&store, &mock.remote()).unwrap();
    store.append(tick(2)).unwrap();
    mock.fail(ignore);
    assert_refused(&store, &mock.remote(), "it ignores create-if-absent");
    mock.fail(|request, _| request.is_create().then(|| error(501, "NotImplemented")));
    assert_refused(&store, &mock.remote(), "501 Not Implemented");
    assert_eq!(mock.state().objects.len(), 3);
}

#[test]
fn a_write_that_clashes_fails_or_loses_its_reply_ends_up_in_the_log_once() {
    // The status, with 0 for none, and whether the object is stored all the same.
    let faults = [(409, false), (409, true), (500, true), (503, false), (429, false), (0, true)];
    for (status, is_stored) in faults {
        for name in ["scene/log/000000000000/0000", "scene/log/000000000000/0001"] {
            let (mock, store, mut is_due) = (Mock::new(), store_of((1..=2).map(tick)), true);
            mock.fail(move |request, objects| {
                (request.is_create() && request.name == name && std::mem::take(&mut is_due)).then(
                    || {
                        is_stored.then(|| serve(request, objects));
                        match status {
                            0 => Reply::HangUp,
                            409 => error(status, "ConditionalRequestConflict"),
                            _ => error(status, "Trouble"),
                        }
                    },
                )
            });
            let outcome = sync(&store, &mock.remote());
            assert!(outcome.is_ok(), "{status} {is_stored} {name}: {outcome:?}");
            assert_holds(&mock.remote(), &store);
            assert_eq!(mock.state().objects.len(), 3, "{status} {is_stored} {name}");
        }
    }
}

#[test]
fn a_loser_that_is_left_without_an_answer_looks_for_the_winner() {
    const NEXT: &str = "scene/log/000000000000/0002";
    let (mock, winner, loser) = (Mock::new(), store_of([tick(1)]), Store::in_memory().unwrap());
    for store in [&winner, &loser] {
        sync(store, &mock.remote()).unwrap();
    }
    winner.append(tick(2)).unwrap();
    sync(&winner, &mock.remote()).unwrap();
    let mut won = mock.state().objects.remove(NEXT);
    mock.fail(move |request, objects| {
        objects.insert(NEXT.into(), won.take_if(|_| request.is_create() && request.name == NEXT)?);
        Some(Reply::Silence)
    });
    loser.append(reading("loser", 1, 3, 1)).unwrap();
    let synced = sync(&loser, &mock.remote()).unwrap();
    assert_eq!((synced.sent, synced.taken), (1, 1));
}

#[test]
fn an_error_says_whether_it_may_pass_and_a_request_is_repeated_three_times_at_most() {
    let cases = [
        (503, "SlowDown", true, 4),
        (400, "RequestTimeout", true, 1),
        (400, "ExpiredToken", false, 1),
        (403, "AccessDenied", false, 1),
        (404, "NoSuchBucket", false, 1),
    ];
    let picks: [fn(&Request) -> bool; 3] = [|_| true, Request::is_list, Request::is_create];
    std::thread::scope(|scope| {
        for ((status, code, may_pass, tries), pick) in
            cases.iter().flat_map(|c| picks.map(|p| (*c, p)))
        {
            scope.spawn(move || {
                let (mock, store) = (Mock::new(), store_of([tick(1)]));
                mock.fail(move |request, _| pick(request).then(|| error(status, code)));
                let (cause, is_transient) = cause_of(sync(&store, &mock.remote()));
                assert!(cause.contains(code) && is_transient == may_pass, "{cause}");
                assert_eq!(cause.contains("check the credentials"), status == 403, "{cause}");
                let requests = Vec::from_iter(mock.requests().into_iter().filter(pick));
                // It is an upload that has stalled.
                let tries = if may_pass && requests[0].is_create() { 4 } else { tries };
                assert_eq!(requests.len(), tries, "{cause}");
            });
        }
    });
}

#[test]
fn a_reply_that_is_cut_off_oversized_or_of_another_kind_of_server_is_an_error() {
    let (mock, store) = (Mock::new(), Store::in_memory().unwrap());
    sync(&store_of([tick(1)]), &mock.remote()).unwrap();
    mock.fail(|_, _| Some(Reply::Part(1 << 40, vec![])));
    assert_refused(&store, &mock.remote(), "larger than the limit");
    mock.fail(|_, _| Some(Reply::Whole(200, b"<html>Please log in</html>".into())));
    assert_refused(&store, &mock.remote(), "does not begin as scenelog's objects do");
    mock.fail(|_, _| Some(Reply::Whole(301, vec![])));
    assert_refused(&store, &mock.remote(), "region");
    mock.fail(|_, _| Some(Reply::Part(100, b"scenelog".into())));
    let (cause, is_transient) = cause_of(sync(&store, &mock.remote()));
    assert!(cause.starts_with("reading failed") && is_transient, "{cause}");
    mock.mend();
    assert_eq!(sync(&store, &mock.remote()).unwrap().taken, 1);
}

#[test]
fn a_real_server_s_refusal_of_wrong_keys_or_a_missing_bucket_is_clear() {
    let (Some(site), Some(endpoint)) = (Site::s3(), s3_endpoint()) else { return };
    let store = store_of([tick(1)]);
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        assert_refused(&store, &site.remote.clone().option(name, "wrong"), "check the credentials");
    }
    assert_refused(&store, &s3_remote("s3://no-such-bucket/a", &endpoint), "make the bucket first");
    assert!(store.info().remote.is_none() && site.objects().is_empty());
}

struct Lines(Mutex<String>);

impl log::Log for Lines {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        *self.0.lock().unwrap() += &format!("{}\n", record.args());
    }

    fn flush(&self) {}
}

#[test]
fn no_credential_appears_anywhere_even_if_the_server_quotes_it() {
    const TOKEN: &str = "hidden+token/of=the+session";
    static LINES: Lines = Lines(Mutex::new(String::new()));
    if !is_alone(|command| command.env("AWS_SESSION_TOKEN", TOKEN)) {
        return;
    }
    log::set_logger(&LINES).unwrap();
    log::set_max_level(log::LevelFilter::Trace);
    let bodies = [
        "<Error><Code>InvalidToken</Code><Token-0>QUOTE</Token-0></Error>",
        "<Error><Code>QUOTE</Code></Error>",
        "{\"error\": \"QUOTE\"}",
        "Refused: QUOTE",
    ];
    for body in bodies {
        let (mock, place) = (Mock::new(), Place::new());
        let (remote, store) =
            (mock.remote().option("AWS_ACCESS_KEY_ID", "hiddenKey"), place.open());
        mock.fail(move |Request { headers, .. }, _| {
            let (token, signed) = (&headers["x-amz-security-token"], &headers["authorization"]);
            let quote = format!("{} {token} {signed} {SECRET}", token.replace('+', "%2B"));
            Some(Reply::Whole(403, body.replace("QUOTE", &quote).into()))
        });
        store.append(tick(1)).unwrap();
        let syncer = store.keep_synced(&remote).unwrap();
        eventually(|| LINES.0.lock().unwrap().contains(&format!("{:?}: cannot sync", place.path)));
        let mut seen = format!("{remote:?} {syncer:?} {:?} {store:?}", store.info());
        let error = syncer.finish(Duration::MAX).unwrap_err();
        seen +=
            &format!("{error} {error:?} {:?} {}", store.take_warnings(), LINES.0.lock().unwrap());
        assert!(seen.contains("403 Forbidden"), "{seen}");
        store.close().unwrap();
        let files =
            String::from_utf8_lossy(&Vec::from_iter(files(&place.path).into_values()).concat())
                .into_owned();
        for secret in ["hidden", SECRET, "Signature="] {
            assert!(!seen.contains(secret) && !files.contains(secret), "{secret} in {seen}");
        }
    }
}

#[test]
fn google_s_and_azure_s_clients_create_the_log_s_objects_only_if_absent() {
    let (google, azure) = (Mock::new(), Mock::new());
    // With this key the client asks nobody for a token.
    let key = r#"{"private_key": "", "private_key_id": "", "client_email": "",
        "disable_oauth": true}"#;
    let gs = Remote::new("gs://bucket/scene").unwrap().option("GOOGLE_BASE_URL", &google.endpoint);
    let gs = gs.option("GOOGLE_SERVICE_ACCOUNT_KEY", key);
    let az = Remote::new("az://bucket/scene").unwrap();
    let az = az.option("AZURE_STORAGE_ENDPOINT", &azure.endpoint);
    let az = az.option("AZURE_STORAGE_ACCOUNT_NAME", "account");
    let az = az.option("AZURE_STORAGE_ACCOUNT_KEY", "c2VjcmV0");
    let az = az.option("AZURE_CREDENTIAL_TYPE", "access_key");
    for (mock, remote) in [(google, gs), (azure, az)] {
        let store = store_of([reading("camera", 1, 1, large(1, 100))]);
        assert_eq!(sync(&store, &remote).unwrap().sent, 1);
        let created = mock.requests().into_iter().filter(Request::is_create);
        let created = Vec::from_iter(created.map(|request| request.name.replace("%2F", "/")));
        let probe = &format!("probes/{:016x}", store.info().store_id);
        let names = [probe, probe, "log/000000000000/0000", "log/000000000000/0001"];
        assert_eq!(created, names.map(|name| format!("scene/{name}")));
        assert_holds(&remote, &store);
    }
}

#[test]
fn a_server_that_allows_one_write_a_second_to_a_name_takes_a_first_sync() {
    let (mock, place, mut written) = (Mock::new(), Place::new(), HashMap::new());
    mock.fail(move |request, _| {
        (request.method == "PUT").then_some(())?;
        let is_recent = |time: &Instant| time.elapsed() < Duration::from_secs(1);
        if written.get(&request.name).is_some_and(is_recent) {
            return Some(error(429, "SlowDown"));
        }
        written.insert(request.name.clone(), Instant::now());
        None
    });
    let writer = place.open();
    for n in 1..=2 {
        writer.append(tick(n)).unwrap();
        assert_eq!(sync(&writer, &mock.remote()).unwrap().sent, 1);
    }
}

#[test]
fn an_upload_that_fails_after_a_long_time_is_repeated() {
    let (mock, mut is_due) = (Mock::new(), true);
    mock.fail(move |request, _| {
        (request.name.contains("values/") && std::mem::take(&mut is_due)).then(|| {
            std::thread::sleep(Duration::from_secs(16));
            error(500, "InternalError")
        })
    });
    let store = store_of([reading("camera", 1, 1, large(1, 100))]);
    assert_eq!(sync(&store, &mock.remote()).unwrap().sent, 1);
}

#[test]
fn a_refused_create_means_a_rival_only_if_the_object_is_there() {
    let cases = [
        (409, "ContainerBeingDeleted", false),
        (409, "InvalidBucketState", false),
        (412, "LeaseIdMissing", false),
        (403, "AccessDenied", false),
        (409, "OperationAborted", true),
        (409, "ConditionalRequestConflict", true),
    ];
    for (status, code, may_pass) in cases {
        let (mock, store) = (Mock::new(), store_of([tick(1)]));
        sync(&store, &mock.remote()).unwrap();
        store.append(tick(2)).unwrap();
        // The probe's object is there, so that refusal is as good as any.
        mock.fail(move |request, _| request.is_create().then(|| error(status, code)));
        mock.requests();
        let (cause, is_transient) = cause_of(sync(&store, &mock.remote()));
        let requests = mock.requests();
        assert!(requests.len() < 25, "{} requests: {cause}", requests.len());
        assert!(cause.contains(code) && is_transient == may_pass, "{cause}");
        assert!(requests.iter().any(|it| it.is_create() && it.name.contains("log/")));
    }
}

#[test]
fn the_advice_fits_the_server_s_complaint() {
    const ORIGIN: &str = "restore its object log/000000000000/0000";
    let cases = [
        (403, "RequestTimeTooSkewed", "", "set this machine's clock"),
        (403, "AuthenticationFailed", "Request date header too old", "set this machine's clock"),
        (400, "ExpiredToken", "", "have expired"),
        (400, "TokenRefreshRequired", "", "have expired"),
        (403, "AuthenticationFailed", "not valid in the specified time frame", "have expired"),
        (401, "InvalidAuthenticationInfo", "The token is expired.", "have expired"),
        (403, "InvalidObjectState", "", ORIGIN),
        (409, "BlobArchived", "", ORIGIN),
        (403, "AuthenticationFailed", "", "check the credentials"),
    ];
    for (status, code, detail, advice) in cases {
        let mock = Mock::new();
        let body = format!("<Error><Code>{code}</Code><Message>{detail}</Message></Error>");
        mock.fail(move |_, _| Some(Reply::Whole(status, body.clone().into())));
        let (cause, is_transient) = cause_of(sync(&store_of([tick(1)]), &mock.remote()));
        assert!(cause.contains(code) && cause.contains(advice) && !is_transient, "{cause}");
    }
}

#[test]
fn a_machine_that_needs_no_keys_is_not_told_to_set_some_when_the_server_fails() {
    let mock = Mock::new();
    let remote = Remote::new("s3://bucket/scene").unwrap().option("AWS_SKIP_SIGNATURE", "true");
    let remote = remote.option("AWS_ENDPOINT_URL", &mock.endpoint);
    mock.fail(|_, _| Some(error(500, "InternalError")));
    let (cause, _) = cause_of(sync(&store_of([tick(1)]), &remote));
    assert!(cause.ends_with("(InternalError)"), "{cause}");
}

#[test]
fn a_value_that_the_remote_has_needs_no_right_to_replace_it() {
    for (status, code) in [(403, "AccessDenied"), (409, "BlobImmutableDueToPolicy")] {
        let (mock, store) = (Mock::new(), store_of([reading("left", 1, 1, large(1, 100))]));
        mock.fail(move |request, objects| {
            let replaces = request.method == "PUT" && !request.is_create();
            (replaces && objects.contains_key(&request.name)).then(|| error(status, code))
        });
        sync(&store, &mock.remote()).unwrap();
        store.append(reading("right", 1, 2, large(1, 100))).unwrap();
        assert_eq!(sync(&store, &mock.remote()).unwrap().sent, 1);
        assert_holds(&mock.remote(), &store);

        store.append(reading("right", 2, 3, large(2, 100))).unwrap();
        mock.fail(move |it, _| {
            (it.method == "PUT" && !it.is_create()).then(|| error(status, code))
        });
        assert_refused(&store, &mock.remote(), code);
    }
}
