//! What one server offers, under the names that the host shows, with each tool's verdict worked out once.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::bridge::{Renamed, renamed_keys};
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
    /// The same, as the host shows it.
    pub shown: String,
    /// As the host lists it.
    pub definition: Json,
    pub action: Action,
    template: Option<Template>,
    terms: OnceLock<Terms>,
    renamed: OnceLock<Renamed>,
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
    pub fn get(&self, kind: ListKind) -> &Arc<Items> {
        &self.0[kind as usize]
    }

    /// Takes in a list result. A bad entry costs only itself. A list or an entry that is as before keeps its identity.
    pub fn set(&mut self, kind: ListKind, result: &Json, server: &Upstream) {
        let (before, mut items) = (self.get(kind), Items::new());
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
            if items.contains_key(&shown) {
                server.warn(format_args!("it lists {shown:?} twice; the first counts"));
                continue;
            }
            let definition = with_text(definition, key_of(kind), &shown);
            let known = before.get(&shown).filter(|known| known.definition == definition && known.own == own).cloned();
            let item = known.unwrap_or_else(|| {
                Arc::new(Item {
                    action: if kind == ListKind::Tools {
                        verdict(server, &own, &shown, definition.as_str())
                    } else {
                        Action::Allow
                    },
                    template: (kind == ListKind::Templates).then(|| Template::parse(&own).ok()).flatten(),
                    terms: OnceLock::new(),
                    renamed: OnceLock::new(),
                    own: own.into_owned(),
                    shown: shown.clone(),
                    definition,
                })
            });
            items.insert(shown, item);
        }
        if !items.values().map(Arc::as_ptr).eq(before.values().map(Arc::as_ptr)) {
            self.0[kind as usize] = Arc::new(items);
        }
    }

    pub fn makes(&self, claim: Claim, uri: &str) -> bool {
        let (resources, templates) = (self.get(ListKind::Resources), self.get(ListKind::Templates));
        let scheme = |uri| str::split_once(uri, ':').map(|(scheme, _)| scheme);
        match claim {
            Claim::Listed => resources.contains_key(uri) || templates.contains_key(uri),
            Claim::Template => {
                templates.values().filter_map(|it| it.template.as_ref()).any(|it| it.matches(uri).is_some())
            }
            Claim::Scheme => resources.keys().chain(templates.keys()).any(|known| scheme(known) == scheme(uri)),
        }
    }
}

/// Why a URI may be this server's, the strongest reason first.
#[derive(Clone, Copy)]
pub(super) enum Claim {
    Listed,
    Template,
    Scheme,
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
        // A number that no float can hold must not leave a tool without a name, for which an API would refuse them all.
        self.definition.read().unwrap_or_else(|_| {
            serde_json::json!({"name": self.shown, "description": json::text_of(self.definition.as_str(), "description")})
        })
    }

    pub fn renamed(&self) -> &Renamed {
        self.renamed.get_or_init(|| renamed_keys(&self.value()["inputSchema"]))
    }

    pub fn terms(&self, server: &str) -> &Terms {
        self.terms.get_or_init(|| Terms::of([server, &self.own], &self.value()))
    }
}
