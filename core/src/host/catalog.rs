//! What one server offers, under the names that the host shows, with each tool's verdict worked out once.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::names;
use super::policy::{Action, Subject};
use super::search::Terms;
use super::upstream::Upstream;
use crate::Json;
use crate::protocol::template::Template;
use crate::protocol::types::ListKind;
use crate::wire::json::{self, Object};

pub(super) struct Item {
    /// The name, URI or template by which its server knows it.
    pub own: String,
    /// As the host lists it.
    pub definition: Json,
    pub action: Action,
    template: Option<Template>,
    terms: OnceLock<Terms>,
}

/// By the name, URI or template that the host shows.
pub(super) type Items = IndexMap<String, Arc<Item>>;

#[derive(Clone, Default)]
pub(super) struct Catalog([Arc<Items>; 4]);

/// The member that identifies an entry of this list.
pub(super) fn key_of(kind: ListKind) -> &'static str {
    match kind {
        ListKind::Tools | ListKind::Prompts => "name",
        ListKind::Resources => "uri",
        ListKind::Templates => "uriTemplate",
    }
}

/// `object` with another value for the string `key`.
pub(super) fn with_text(object: &str, key: &str, text: &str) -> Json {
    let replace = |out: Object, (name, value): (std::borrow::Cow<str>, _)| match name == key {
        true => out.text(key, text),
        false => out.raw(&name, value),
    };
    json::members(object).fold(Object::new(), replace).end()
}

impl Catalog {
    pub fn get(&self, kind: ListKind) -> &Items {
        &self.0[kind as usize]
    }

    /// Takes in a list result. A bad entry costs only itself.
    pub fn set(&mut self, kind: ListKind, result: &Json, server: &Upstream) {
        let mut items = Items::new();
        for definition in json::elements(json::member(result.as_str(), kind.member()).unwrap_or_default()) {
            let Some(own) = json::text_of(definition, key_of(kind)) else {
                server.warn(format_args!("one of its {} has no {:?}, and is left out", kind.member(), key_of(kind)));
                continue;
            };
            if kind == ListKind::Tools && !server.shows(&own) {
                continue;
            }
            let shown = match (kind, &server.prefix) {
                (ListKind::Tools | ListKind::Prompts, Some(prefix)) => names::qualified(prefix, &own),
                _ => own.to_string(),
            };
            let item = Item {
                action: if kind == ListKind::Tools { verdict(server, &own, &shown, definition) } else { Action::Allow },
                definition: with_text(definition, key_of(kind), &shown),
                template: (kind == ListKind::Templates).then(|| Template::parse(&own).ok()).flatten(),
                terms: OnceLock::new(),
                own: own.into_owned(),
            };
            match items.contains_key(&shown) {
                true => server.warn(format_args!("it lists {shown:?} twice; the first counts")),
                false => drop(items.insert(shown, Arc::new(item))),
            }
        }
        self.0[kind as usize] = Arc::new(items);
    }

    pub fn claim(&self, uri: &str) -> Option<Claim> {
        let (resources, templates) = (self.get(ListKind::Resources), self.get(ListKind::Templates));
        let scheme = |uri| str::split_once(uri, ':').map(|(scheme, _)| scheme);
        if resources.contains_key(uri) || templates.contains_key(uri) {
            Some(Claim::Listed)
        } else if templates.values().filter_map(|it| it.template.as_ref()).any(|it| it.matches(uri).is_some()) {
            Some(Claim::Template)
        } else {
            resources.keys().chain(templates.keys()).any(|known| scheme(known) == scheme(uri)).then_some(Claim::Scheme)
        }
    }
}

/// Why a URI may be this server's, the weakest reason first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Claim {
    Scheme,
    Template,
    Listed,
}

fn verdict(server: &Upstream, tool: &str, name: &str, definition: &str) -> Action {
    let annotations: Option<Map<_, _>> =
        json::member(definition, "annotations").and_then(|text| serde_json::from_str(text).ok());
    let options = &server.common.options;
    let trusted = options.trusted.contains(&server.name);
    options.policy.decide(&Subject { server: &server.name, tool, name, annotations: annotations.as_ref(), trusted })
}

impl Item {
    pub fn value(&self) -> Value {
        self.definition.read().unwrap_or_default()
    }

    pub fn terms(&self, server: &str) -> &Terms {
        self.terms.get_or_init(|| Terms::of([server, &self.own], &self.value()))
    }
}
