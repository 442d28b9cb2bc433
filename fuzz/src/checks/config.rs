//! Config files. The input's first byte chooses the kind of file, and the rest is its content.

use std::fs;
use std::path::Path;

use ferrule::host::{Config, Entry, Scope, Target};

/// The files that the input becomes, each with the config that is then loaded.
const FILES: [(&str, &str); 4] = [
    ("mcp.json", "mcp.json"),
    (".gemini/settings.json", ".gemini/settings.json"),
    ("config.toml", "config.toml"),
    ("server.env", "env.json"),
];

pub fn prepare(folder: &Path) {
    fs::create_dir_all(folder.join(".gemini")).unwrap();
    fs::write(folder.join("env.json"), r#"{"a": {"command": "a", "envFile": "server.env"}}"#).unwrap();
}

/// `folder` has been through [`prepare`].
pub fn check(folder: &Path, input: &[u8]) {
    let Some((&kind, content)) = input.split_first() else { return };
    let (file, config) = FILES[usize::from(kind) % FILES.len()];
    let text = String::from_utf8_lossy(content);
    if file == config && may_name_a_file(&text) {
        return;
    }
    let load = |content: &[u8]| {
        fs::write(folder.join(file), content).unwrap();
        let scope = Scope { variables: [("V".into(), "$V".into())].into(), ..Scope::default() };
        Config::load(folder.join(config), scope).map(|config| describe(&config))
    };
    let plain = load(content);
    if let Err(error) = &plain {
        assert!(error.to_string().contains(config), "{error} does not name the file");
    }
    if !text.contains('\r') && str::from_utf8(content).is_ok() {
        let as_windows_saves_it = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        // Within a string a line break is content.
        let multiline = |servers: &String| servers.contains("\\n");
        if let Some(plain) = plain.ok().filter(|servers| !multiline(servers)) {
            assert_eq!(load(as_windows_saves_it.as_bytes()).unwrap(), plain);
        }
    }
}

/// `envFile` and `${file:…}`, however they are spelt, would have the check read outside its folder.
fn may_name_a_file(text: &str) -> bool {
    text.contains("ile") || text.split('\\').skip(1).any(|escape| !escape.starts_with(['"', 'n', 't']))
}

fn describe(config: &Config) -> String {
    let one = |(name, entry): (&String, &Entry)| match entry {
        Entry::Disabled => format!("{name:?} disabled"),
        Entry::Invalid(error) => {
            assert!(error.to_string().contains(&format!("{name:?}")), "{error} does not name the server");
            format!("{name:?} invalid")
        }
        Entry::Enabled(server) => match &server.target {
            Target::Command { command, env, cwd, .. } => format!("{name:?} {command:?} {env:?} {cwd:?}"),
            Target::Url { url, sse, headers, .. } => format!("{name:?} {url:?} {sse} {headers:?}"),
        },
    };
    config.servers.iter().map(one).collect()
}
