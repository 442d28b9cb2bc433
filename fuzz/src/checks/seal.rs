//! Sealed state. The input's lines are a state, a name, a call's arguments and another call's arguments.

use std::time::Duration;

use ferrule::Json;
use ferrule::server::seal::{Binding, Sealed, Sealer};

use super::{fields, tree};

pub fn check(input: &[u8]) {
    let [text, name, arguments, others] = fields(input);
    let [arguments, others] = [arguments, others].map(|text| Json::parse(&text).unwrap_or(Json::empty_object()));
    let sealer = Sealer::new(&["old".into()]);
    let binding = Binding { subject: Some(&name), method: "tools/call", name: &name, arguments: arguments.as_str() };
    assert!(sealer.open(&text, &binding).is_err(), "opened what was never sealed");

    let state = match (text.parse(), Json::parse(&text)) {
        (Ok(ticket), _) => Sealed::Parked { ticket },
        (_, Ok(answers)) => Sealed::Replay { answers, asked: vec![name.clone()] },
        _ => Sealed::Own { state: text },
    };
    let sealed = sealer.seal(&state, &binding, Duration::from_secs(3600));
    assert_eq!(Sealer::new(&["new".into(), "old".into()]).open(&sealed, &binding).unwrap(), state);
    assert!(Sealer::new(&["new".into()]).open(&sealed, &binding).is_err());

    let at = input.iter().map(|&byte| usize::from(byte)).sum::<usize>() % sealed.len();
    let mut changed = sealed.clone();
    changed.replace_range(at..=at, if sealed[at..].starts_with('A') { "B" } else { "A" });
    for wrong in [&changed, &sealed[..at], &format!("{sealed}A")] {
        assert!(sealer.open(wrong, &binding).is_err(), "opened a changed state");
    }
    let longer = format!("{name}x");
    for other in [Binding { subject: None, ..binding }, Binding { name: &longer, ..binding }] {
        assert!(sealer.open(&sealed, &other).is_err(), "opened for another request");
    }
    if let (Some(first), Some(second)) = (tree(arguments.as_str()), tree(others.as_str())) {
        let opened = sealer.open(&sealed, &Binding { arguments: others.as_str(), ..binding }).is_ok();
        assert!(!opened || first == second, "opened for other arguments");
    }
}
