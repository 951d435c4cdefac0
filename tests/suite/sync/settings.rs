//! URLs, paths, options and environment variables, both odd and wrong.

use scenelog::{Remote, Store};

use super::mock::Mock;
use super::site::{BUCKET, KEY, assert_refused, cause_of, is_alone};
use super::site::{s3_endpoint, s3_remote, store_of, sync};
use crate::support::tick;

/// What is sent to `to` can be taken `from` there.
#[track_caller]
fn assert_same(to: &Remote, from: &Remote) {
    assert_eq!(to.url(), from.url());
    assert_eq!(sync(&store_of([tick(1)]), to).unwrap().sent, 1);
    assert_eq!(sync(&Store::in_memory().unwrap(), from).unwrap().taken, 1);
}

#[test]
fn a_wrong_url_is_refused_without_showing_its_secret() {
    let long = format!("s3://bucket/{}", "a".repeat(70_000));
    let cases = [
        ("", "empty"),
        ("s3://", "no bucket"),
        ("s3:///scene", "no bucket"),
        ("s3:/bucket/scene", "begins s3://"),
        ("s3://key:hidden@bucket/scene", "no user, password or query"),
        ("s3://key:hidden/more@bucket/scene", "it is no URL"),
        ("az://bucket/scene?sig=hidden", "no user, password or query"),
        ("s3://bucket/scene#1", "%23"),
        ("s3://127.0.0.1:9000/bucket", "AWS_ENDPOINT_URL"),
        ("https://key:hidden@127.0.0.1/bucket", "no user"),
        ("http://127.0.0.1/bucket", "AWS_ENDPOINT_URL"),
        ("s3://my bucket/scene", "it is no URL"),
        ("s3://`bucket`/scene", "a bucket's name"),
        ("s3://../scene", "a bucket's name"),
        ("s3://bucket/a//b", "empty path segment"),
        ("s3://bucket/a%0D%0Ab", "illegal character"),
        ("s3://bucket/a\\b", "backslash"),
        ("s3://bucket/%FF", "non-unicode"),
        (&long, "longer than 900 bytes"),
        ("file://relative/folder", "file:///PATH"),
        ("file:///%FF", "not UTF-8"),
        ("a\0b", "illegal character"),
        ("://", "it is no URL"),
    ];
    for (url, words) in cases {
        let outcome = Remote::new(url);
        assert!(!format!("{outcome:?}").contains("hidden"), "{outcome:?}");
        let (cause, is_transient) = cause_of(outcome);
        assert!(cause.contains(words) && !is_transient, "{url}: {cause}");
    }
}

#[test]
fn a_wrong_setting_is_refused_before_any_request() {
    let (mock, store) = (Mock::new(), store_of([tick(1)]));
    let host = mock.endpoint.trim_start_matches("http://");
    let endpoints = [
        String::new(),
        host.into(),
        format!("ftp://{host}"),
        format!("http://key:hidden@{host}"),
        format!("http://{host}/?sig=hidden"),
        format!("http://{host}/a|b"),
    ];
    let endpoints = endpoints.iter().map(|it| ("AWS_ENDPOINT_URL", it.as_str(), "must be like"));
    let others = [
        ("AWS_ACCESS_KEY_ID", "hidden\r\n", "AWS_ACCESS_KEY_ID holds a line break"),
        ("AWS_SESSION_TOKEN", "{hidden\r\nHost: a", "AWS_SESSION_TOKEN holds a line break"),
        ("AWS_REGION", "us east", "must be like us-east-1"),
        ("AWS_SECRET_KEY", "hidden", "there is no option \"AWS_SECRET_KEY\""),
        ("region", "us-east-1", "there is no option \"region\""),
        ("AWS_TIMEOUT", "soon", "its settings are wrong"),
    ];
    for (name, value, words) in endpoints.chain(others) {
        let remote = mock.remote().option(name, value);
        assert_refused(&store, &remote, words);
        let error = store.keep_synced(&remote).unwrap_err();
        assert!(!format!("{error:?}").contains("hidden"), "{error}");
    }
    assert!(mock.requests().is_empty() && store.info().remote.is_none());
}

#[test]
fn an_endpoint_may_be_spelled_loosely() {
    let mock = Mock::new();
    let host = mock.endpoint.trim_start_matches("http://");
    let loose = [format!("HTTP://{host}/"), format!(" http://{host} "), format!("http:/{host}")];
    for (index, endpoint) in loose.iter().enumerate() {
        let url = format!("s3://bucket/{index}");
        assert_same(&s3_remote(&url, endpoint), &s3_remote(&url, &mock.endpoint));
    }
}

#[test]
fn settings_come_from_the_environment_and_those_of_other_programs_are_passed_over() {
    let mock = Mock::new();
    let variables = [
        ("SCENELOG_TEST_MOCK", mock.endpoint.as_str()),
        ("AWS_REGION", "eu-west-3"),
        ("AWS_SESSION_TOKEN", ""),
        // Options take the place of these two.
        ("AWS_ENDPOINT_URL_S3", "wrong"),
        ("AWS_ACCESS_KEY_ID", "wrong\n"),
        ("AWS_STS_REGIONAL_ENDPOINTS", "regional"),
        ("AWS_BANNER", "two\nlines"),
    ];
    if is_alone(|command| command.envs(variables)) {
        let remote = s3_remote("s3://bucket/scene", &std::env::var("SCENELOG_TEST_MOCK").unwrap());
        return assert_same(&remote, &remote);
    }
    let headers = &mock.requests()[0].headers;
    assert!(headers["authorization"].contains(&format!("Credential={KEY}/")));
    assert!(headers["authorization"].contains("/eu-west-3/"));
    assert!(!headers.contains_key("x-amz-security-token"));
}

const ODD_NAMES: [&str; 6] = ["a b ", "100%", "%41", "é🦀", "a+b&c=d#1", "q?[*]~"];

#[test]
fn a_folder_may_have_any_name_as_a_path_or_a_url() {
    let folder = tempfile::tempdir().unwrap();
    for name in ODD_NAMES.iter().filter(|_| cfg!(unix)).chain(&["back\\slash"]) {
        let path = folder.path().join("new").join(name);
        let url = url::Url::from_directory_path(&path).unwrap();
        assert_same(&Remote::new(&path).unwrap(), &Remote::new(url.as_str()).unwrap());
        assert!(path.join("log").is_dir(), "{name}");
    }
}

#[test]
fn a_prefix_may_have_any_name_on_a_real_server() {
    let Some(endpoint) = s3_endpoint() else { return };
    let start = format!("s3://{BUCKET}/{:x}", fastrand::u64(..));
    for name in ODD_NAMES {
        let name = name.replace('%', "%25").replace('#', "%23").replace('?', "%3F");
        let [to, from] = ["x", "y/../x/"].map(|end| format!("{start}/{name}/{end}"));
        assert_same(&s3_remote(&to, &endpoint), &s3_remote(&from, &endpoint));
    }
}

#[cfg(unix)]
#[test]
fn a_relative_path_leads_where_the_shell_would_go() {
    let folder = tempfile::tempdir().unwrap();
    if !is_alone(|command| command.current_dir(&folder)) {
        return;
    }
    std::fs::create_dir_all("deep/inside").unwrap();
    std::os::unix::fs::symlink("deep/inside", "link").unwrap();
    let cases = [("a", "a"), ("./b/", "b"), ("absent/../c", "c"), ("link/../d", "deep/d")];
    for (given, meant) in cases {
        let whole = std::env::current_dir().unwrap().join(meant);
        assert_same(&Remote::new(given).unwrap(), &Remote::new(whole.to_str().unwrap()).unwrap());
        assert!(std::path::Path::new(meant).join("log").is_dir());
    }
}
