//! Reads what a client asks of the proxy, and rewrites the heads of plain HTTP. Nothing here does I/O.

use httparse::{EMPTY_HEADER, Header, Status};
use toolyard_registry::Destination;

const MAX_HEADERS: usize = 256;
const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;
/// The headers that concern only the connection that they arrive on.
const FOR_ONE_HOP: [&str; 4] = ["connection", "keep-alive", "proxy-authorization", "proxy-connection"];
const CLOSE: &[u8] = b"Connection: close\r\n\r\n";

/// How the server's bytes are to be passed on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Answer {
    /// As they are: they belong to a tunnel, or to a protocol that the request upgrades to.
    Opaque,
    /// As one HTTP response, after which the connection closes. The client then cannot send a request for another host
    /// down it.
    OneResponse,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Request {
    pub(super) destination: Destination,
    /// What the server is sent in place of the head. A tunnel has nothing.
    pub(super) head: Option<Vec<u8>>,
    pub(super) answer: Answer,
}

/// What the bytes that have arrived so far amount to.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Parsed<T> {
    Partial,
    /// A whole head, and the number of bytes that it took.
    Whole(T, usize),
    Malformed,
}

pub(super) fn parse_request(bytes: &[u8]) -> Parsed<Request> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(bytes) {
        Ok(Status::Partial) => Parsed::Partial,
        Ok(Status::Complete(length)) => interpret(&request).map_or(Parsed::Malformed, |it| Parsed::Whole(it, length)),
        Err(_) => Parsed::Malformed,
    }
}

fn interpret(request: &httparse::Request<'_, '_>) -> Option<Request> {
    let (method, target) = (request.method?, request.path?);
    if method == "CONNECT" {
        return Some(Request {
            destination: Destination::parse(target, HTTPS_PORT)?,
            head: None,
            answer: Answer::Opaque,
        });
    }
    let (_, rest) = target.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("http"))?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let authority = authority.rsplit('@').next()?;
    let slash = if path.starts_with('/') { "" } else { "/" };

    // The server is told the host that was checked, whatever the client's own header says.
    let mut head = format!("{method} {slash}{path} HTTP/1.{}\r\nHost: {authority}\r\n", request.version?).into_bytes();
    append_headers(&mut head, request.headers.iter().filter(|header| !header.name.eq_ignore_ascii_case("host")));
    let upgrades = request.headers.iter().any(|header| header.name.eq_ignore_ascii_case("upgrade"));
    head.extend(if upgrades { b"Connection: upgrade\r\n\r\n" } else { CLOSE });
    let answer = if upgrades { Answer::Opaque } else { Answer::OneResponse };
    Some(Request { destination: Destination::parse(authority, HTTP_PORT)?, head: Some(head), answer })
}

/// The head of a response, as the client is to get it.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Response {
    /// One such as `100 Continue`, which another follows.
    Interim(Vec<u8>),
    Final(Vec<u8>),
}

pub(super) fn parse_response(bytes: &[u8]) -> Parsed<Response> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    let length = match response.parse(bytes) {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) => return Parsed::Partial,
        Err(_) => return Parsed::Malformed,
    };
    if response.code.is_some_and(|code| code < 200) {
        return Parsed::Whole(Response::Interim(bytes[..length].to_vec()), length);
    }
    let mut head = bytes.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default().to_vec();
    append_headers(&mut head, response.headers.iter());
    head.extend(CLOSE);
    Parsed::Whole(Response::Final(head), length)
}

fn append_headers<'a>(head: &mut Vec<u8>, headers: impl Iterator<Item = &'a Header<'a>>) {
    for header in headers.filter(|header| !FOR_ONE_HOP.iter().any(|name| name.eq_ignore_ascii_case(header.name))) {
        head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn whole(text: &str) -> Request {
        match parse_request(text.as_bytes()) {
            Parsed::Whole(request, _) => request,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn the_server_hears_of_the_host_that_was_checked_and_of_no_proxy() {
        let request = whole(
            "GET http://a.example@b.example:81?q HTTP/1.1\r\nHost: c.example\r\nProxy-Authorization: x\r\nAccept: */*\r\n\r\n",
        );
        assert_eq!(request.destination.to_string(), "b.example:81");
        let wanted = "GET /?q HTTP/1.1\r\nHost: b.example:81\r\nAccept: */*\r\nConnection: close\r\n\r\n";
        assert_eq!(String::from_utf8(request.head.unwrap()).unwrap(), wanted);
    }

    #[test]
    fn a_tunnel_names_its_host_in_one_spelling() {
        assert_eq!(whole("CONNECT [::ffff:10.0.0.1]:22 HTTP/1.1\r\n\r\n").destination.to_string(), "10.0.0.1:22");
        assert_eq!(whole("CONNECT A.Example. HTTP/1.0\r\n\r\n").destination.to_string(), "a.example:443");
    }

    #[test]
    fn anything_else_is_malformed() {
        for line in ["GET /", "GET https://a.example/", "GET http://a%2eb/", "CONNECT a.example:0", "\x16\x03"] {
            let parsed = parse_request(format!("{line} HTTP/1.1\r\n\r\n").as_bytes());
            assert_eq!(parsed, Parsed::Malformed, "{line}");
        }
        assert_eq!(parse_request(b"CONNECT a.example:443 HTTP/1.1\r\n"), Parsed::Partial);
    }
}
