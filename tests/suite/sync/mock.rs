//! A small object store on loopback, which speaks enough of S3, Google and Azure, and can misbehave.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use scenelog::Remote;

use super::site::{Objects, s3_remote};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// After `/bucket/`, and still percent-encoded.
    pub name: String,
    pub query: BTreeMap<String, String>,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn is_create(&self) -> bool {
        let has = |name: &str, value| self.headers.get(name).is_some_and(|found| found == value);
        self.method == "PUT"
            && (has("if-none-match", "*") || has("x-goog-if-generation-match", "0"))
    }

    pub fn is_list(&self) -> bool {
        self.query.contains_key("prefix")
    }
}

pub enum Reply {
    Whole(u16, Vec<u8>),
    /// A success that announces this length, and hangs up after these bytes.
    Part(u64, Vec<u8>),
    HangUp,
    Silence,
}

pub fn error(status: u16, code: &str) -> Reply {
    Reply::Whole(status, format!("<Error><Code>{code}</Code></Error>").into())
}

type Fault = Box<dyn FnMut(&Request, &mut Objects) -> Option<Reply> + Send>;

#[derive(Default)]
pub struct State {
    pub objects: Objects,
    pub requests: Vec<Request>,
    fault: Option<Fault>,
    is_over: bool,
}

pub struct Mock {
    pub endpoint: String,
    state: Arc<Mutex<State>>,
}

const TIME: &str = "Thu, 01 Jan 2026 00:00:00 GMT";
/// A page may be shorter than the 1,000 names that are its limit.
const PAGE: usize = 100;

fn list(Request { query, .. }: &Request, objects: &Objects) -> String {
    let after =
        ["continuation-token", "start-after", "startFrom"].iter().find_map(|k| query.get(*k));
    let is_listed = |name: &&String| name.starts_with(&query["prefix"]) && Some(*name) > after;
    let names = Vec::from_iter(objects.keys().filter(is_listed).take(PAGE));
    let all = |entry: &dyn Fn(&str) -> String| String::from_iter(names.iter().map(|it| entry(it)));
    if query.contains_key("restype") {
        let facts = "<Content-Length>1</Content-Length><Content-Type>a/b</Content-Type>";
        let facts =
            format!("<Properties><Last-Modified>{TIME}</Last-Modified>{facts}</Properties>");
        let blobs = all(&|name| format!("<Blob><Name>{name}</Name>{facts}</Blob>"));
        return format!("<EnumerationResults><Blobs>{blobs}</Blobs></EnumerationResults>");
    }
    let facts = "<Size>1</Size><LastModified>2026-01-01T00:00:00Z</LastModified>";
    let contents = all(&|name| format!("<Contents><Key>{name}</Key>{facts}</Contents>"));
    let next = names.get(PAGE - 1);
    let next = next.map(|name| format!("<NextContinuationToken>{name}</NextContinuationToken>"));
    format!("<ListBucketResult>{contents}{}</ListBucketResult>", next.unwrap_or_default())
}

/// What a sound server does.
pub fn serve(request: &Request, objects: &mut Objects) -> Reply {
    let name = request.name.replace("%2F", "/");
    match (request.method.as_str(), objects.get(&name)) {
        _ if request.is_list() => Reply::Whole(200, list(request, objects).into()),
        ("PUT", Some(_)) if request.is_create() => match request.headers.get("x-ms-version") {
            Some(_) => error(409, "BlobAlreadyExists"),
            None => error(412, "PreconditionFailed"),
        },
        ("PUT", _) => {
            objects.insert(name, request.body.clone());
            Reply::Whole(200, Vec::new())
        }
        (_, Some(bytes)) => Reply::Whole(200, bytes.clone()),
        (_, None) => error(404, "NoSuchKey"),
    }
}

fn read(input: &mut impl BufRead) -> Option<Request> {
    let mut lines = input.lines().map_while(io::Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let pair = |line: String| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned()));
    let headers = BTreeMap::from_iter(lines.filter_map(pair));
    let (method, rest) = first.split_once(' ')?;
    let url = url::Url::parse(&format!("http://127.0.0.1{}", rest.split_once(' ')?.0)).ok()?;
    let name = url.path().strip_prefix("/bucket")?.trim_start_matches('/').into();
    let (mut body, len) =
        (Vec::new(), headers.get("content-length").map_or(Ok(0), |it| it.parse()));
    let len = len.ok()?;
    let is_whole = input.take(len).read_to_end(&mut body).ok()? as u64 == len;
    let query = url.query_pairs().into_owned().collect();
    is_whole.then(|| Request { method: method.into(), name, query, headers, body })
}

fn converse(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut input = BufReader::new(stream);
    loop {
        let request = read(&mut input)?;
        let reply = {
            let State { objects, requests, fault, .. } = &mut *state.lock().unwrap();
            requests.push(request.clone());
            let faulty = fault.as_mut().and_then(|fault| fault(&request, objects));
            faulty.unwrap_or_else(|| serve(&request, objects))
        };
        let (status, len, body) = match reply {
            Reply::Whole(status, body) => (status, body.len() as u64, body),
            Reply::Part(len, body) => (200, len, body),
            Reply::HangUp => return None,
            Reply::Silence => continue,
        };
        let head = format!(
            "HTTP/1.1 {status} \r\nContent-Length: {len}\r\nETag: \"1\"\r\nLast-Modified: {TIME}\r\n\r\n"
        );
        let sent = if request.method == "HEAD" { &[] } else { &body[..] };
        stream.write_all(&[head.as_bytes(), sent].concat()).ok()?;
        (body.len() as u64 == len).then_some(())?;
    }
}

impl Mock {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !shared.lock().unwrap().is_over) {
                let (stream, state) = (stream.unwrap(), shared.clone());
                std::thread::spawn(move || converse(&stream, &state));
            }
        });
        Self { endpoint, state }
    }

    pub fn remote(&self) -> Remote {
        s3_remote("s3://bucket/scene", &self.endpoint)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The requests since the last call.
    pub fn requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state().requests)
    }

    /// From now on `fault` may answer first.
    pub fn fail(
        &self,
        fault: impl FnMut(&Request, &mut Objects) -> Option<Reply> + Send + 'static,
    ) {
        self.state().fault = Some(Box::new(fault));
    }

    pub fn mend(&self) {
        self.state().fault = None;
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        if let Ok(mut state) = self.state.lock() {
            state.is_over = true;
        }
        // Wakes the thread that listens.
        let _ = TcpStream::connect(self.endpoint.trim_start_matches("http://"));
    }
}
