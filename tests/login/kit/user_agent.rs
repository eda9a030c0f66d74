//! A scripted browser: it keeps cookies, follows redirects and submits forms, but runs no script and ignores CSP.

use std::sync::LazyLock;

use indexmap::IndexMap;
use parking_lot::Mutex;
use regex::Regex;
use reqwest::RequestBuilder;
use url::Url;

use super::*;

pub struct UserAgent {
    front: Front,
    /// Whom the mock provider signs in.
    user: String,
    /// By origin and name.
    pub cookies: Mutex<IndexMap<(String, String), String>>,
}

/// A response, with the address that it came from.
#[derive(Clone, Debug)]
pub struct Page {
    pub url: String,
    pub response: Response,
}

impl std::ops::Deref for Page {
    type Target = Response;

    fn deref(&self) -> &Response {
        &self.response
    }
}

fn origin_of(address: &str) -> String {
    Url::parse(address).unwrap().origin().ascii_serialization()
}

fn attribute(tag: &str, name: &str) -> Option<String> {
    let value = tag.split_once(&format!(" {name}=\""))?.1.split_once('"')?.0;
    Some(value.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
}

impl Page {
    /// Where it redirects to.
    #[track_caller]
    pub fn location(&self) -> String {
        assert!(
            (302..=303).contains(&self.status),
            "expected a redirect: {} {:.3000}",
            self.status,
            self.text
        );
        let location = self.header("location");
        if location.starts_with('/') {
            format!("{}{location}", origin_of(&self.url))
        } else {
            location.into()
        }
    }

    /// The action and fields of the first form with a button that has `label` as its text or in its `aria-label`.
    #[track_caller]
    pub fn form(&self, label: &str) -> (String, Vec<(String, String)>) {
        // They are compiled once, since that takes a debug build longer than the page's request.
        static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            ["(?s)<form.*?</form>", "<button[^<]*<", "<input[^>]*>"].map(|it| Regex::new(it).unwrap())
        });
        let [forms, buttons, inputs] = &*PATTERNS;
        let find = |pattern: &Regex, text: &str| {
            pattern.find_iter(text).map(|it| it.as_str().to_owned()).collect::<Vec<_>>()
        };
        let is_wanted = |button: &String| {
            button.ends_with(&format!(">{label}<"))
                || attribute(button, "aria-label").is_some_and(|it| it.contains(label))
        };
        for form in find(forms, &self.text) {
            let Some(button) = find(buttons, &form).into_iter().find(is_wanted) else { continue };
            let tags = find(inputs, &form).into_iter().chain([button]);
            let fields = tags.filter_map(|tag| {
                Some((attribute(&tag, "name")?, attribute(&tag, "value").unwrap_or_default()))
            });
            return (
                Url::parse(&self.url).unwrap().join(&attribute(&form, "action").unwrap()).unwrap().into(),
                fields.collect(),
            );
        }
        panic!("no button {label:?} in: {} {:.6000}", self.status, self.text)
    }
}

impl UserAgent {
    pub fn new(front: &Front, user: &str) -> Self {
        Self { front: front.clone(), user: user.into(), cookies: Mutex::default() }
    }

    /// Another browser that has been given this one's cookies.
    pub fn copy(&self) -> Self {
        Self { cookies: Mutex::new(self.cookies.lock().clone()), ..Self::new(&self.front, &self.user) }
    }

    /// The request with this browser's cookies, to be altered before it is sent. `address` may be a path of the gateway's.
    pub fn prepare(&self, method: &str, address: &str) -> RequestBuilder {
        let address = self.absolute(address);
        let cookies = self.cookies.lock();
        let own = cookies.iter().filter(|((origin, _), _)| *origin == origin_of(&address));
        let header = own.map(|((_, name), value)| format!("{name}={value}")).collect::<Vec<_>>().join("; ");
        request(method, self.front.resolve(&address)).with("cookie", &header).header("x-user", &self.user)
    }

    fn absolute(&self, address: &str) -> String {
        if address.starts_with('/') { format!("{}{address}", self.front.url) } else { address.into() }
    }

    #[track_caller]
    fn receive(&self, address: &str, request: RequestBuilder) -> Page {
        let (url, response) = (self.absolute(address), request.fetch());
        for line in response.headers.get_all("set-cookie") {
            let line = line.to_str().unwrap();
            let (name, value) = line.split(';').next().unwrap().split_once('=').unwrap();
            assert!(line.len() <= 4096, "a browser would drop this cookie: {line}");
            self.cookies.lock().insert((origin_of(&url), name.into()), value.into());
        }
        self.cookies.lock().retain(|_, value| !value.is_empty());
        Page { url, response }
    }

    /// One request, whose redirect is not followed.
    #[track_caller]
    pub fn get(&self, address: &str) -> Page {
        self.receive(address, self.prepare("GET", address))
    }

    /// The POST that a button makes, with `changes` to its form's fields.
    #[track_caller]
    pub fn prepare_submit(&self, page: &Page, button: &str, changes: &[(&str, &str)]) -> RequestBuilder {
        let (action, fields) = page.form(button);
        let fields: Vec<_> = fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        self.prepare("POST", &action).header("origin", origin_of(&page.url)).form(&changed(&fields, changes))
    }

    #[track_caller]
    pub fn submit(&self, page: &Page, button: &str, changes: &[(&str, &str)]) -> Page {
        self.receive(&page.form(button).0, self.prepare_submit(page, button, changes))
    }

    /// Follows redirects, until there is a page or `stops_at` the next address.
    #[track_caller]
    pub fn follow_until(&self, mut page: Page, stops_at: impl Fn(&str) -> bool) -> Page {
        for _ in 0..20 {
            if !(302..=303).contains(&page.status) || stops_at(&page.location()) {
                return page;
            }
            page = self.get(&page.location());
        }
        panic!("the redirects never ended")
    }

    /// Opens one of the gateway's pages, and signs in on the way if need be.
    #[track_caller]
    pub fn open(&self, address: &str) -> Page {
        self.follow_until(self.get(address), |_| false)
    }

    /// Allows an authorization request and signs in, up to the address with which the provider sends the browser back.
    #[track_caller]
    pub fn callback_for(&self, address: &str) -> String {
        let is_callback = |next: &str| next.starts_with(&format!("{}/oauth/callback", self.front.url));
        let mut page = self.follow_until(self.submit(&self.open(address), "Allow", &[]), is_callback);
        if page.status == 200 {
            page = self.follow_until(self.submit(&page, "Sign in", &[("user", &self.user)]), is_callback);
        }
        page.location()
    }

    /// Sees an authorization request through, and gives the client's address that the browser is sent to in the end.
    #[track_caller]
    pub fn authorize(&self, address: &str) -> String {
        self.get(&self.callback_for(address)).location()
    }
}
