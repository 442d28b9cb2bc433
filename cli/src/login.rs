//! `ferrule login`: logs a user in to a server in their browser, and stores the login for later clients.

use std::io::BufRead;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use ferrule::auth::{Account, AuthorizeRequest, OAuth, Secret};
use ferrule::{Hook, Result};

#[derive(clap::Args)]
pub struct Args {
    /// The server's URL
    url: String,
    /// A scope to ask for, in place of those that the server lists; repeat it for more
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// A client that is registered already; clients that use this login must give the same id
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// That client's secret, which is not stored
    #[arg(long, env = "FERRULE_CLIENT_SECRET", hide_env_values = true, value_name = "SECRET")]
    client_secret: Option<String>,
    /// The only authorization server that may be used, and so the only one that sees the secret; a secret needs it
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// The redirect URI registered for that client [default: a free port on loopback]
    #[arg(long, value_name = "URI")]
    redirect_uri: Option<String>,
    /// The resource indicator, in place of the one in the server's metadata
    #[arg(long, value_name = "URI")]
    resource: Option<String>,
    /// A private or plain-HTTP host that the server may send us to
    #[arg(long = "allow-host", value_name = "HOST")]
    allowed_hosts: Vec<String>,
    /// A PEM file of certificate authorities to trust
    #[arg(long = "ca-file", value_name = "FILE")]
    ca_files: Vec<PathBuf>,
    /// Where logins are kept [default: ferrule/tokens.json in the user's state folder]
    #[arg(long, env = "FERRULE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Only print the page's address, and take the address that the browser ends at on stdin
    #[arg(long)]
    no_browser: bool,
    /// Delete the stored login and revoke its tokens
    #[arg(long)]
    logout: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let no_browser = args.no_browser;
    let options = OAuth {
        client_secret: args.client_secret.filter(|_| args.client_id.is_some()).map(Secret::from),
        client_id: args.client_id,
        issuer: args.issuer,
        scopes: Some(args.scopes).filter(|scopes| !scopes.is_empty()),
        redirect_uri: args.redirect_uri,
        resource: args.resource,
        allowed_hosts: args.allowed_hosts,
        token_file: args.token_file,
        ..OAuth::interactive(Hook::new(move |page| show(page, no_browser)))
    };
    let account = Account::new(&args.url, options, &args.ca_files)?;
    if args.logout {
        eprintln!("{}", if account.log_out().await? { "Logged out." } else { "No login was stored for this server." });
    } else {
        account.log_in().await?;
        eprintln!("Logged in.");
    }
    Ok(())
}

async fn show(page: AuthorizeRequest, no_browser: bool) -> Result<Option<Secret>> {
    eprintln!("Log in at:\n\n  {}\n", page.url);
    if !no_browser && open_browser(&page.url).is_ok() {
        return Ok(None);
    }
    eprintln!("If the browser is on another machine, its last page will not load. Paste that page's address here.");
    // A thread of its own, since a read of stdin cannot be cancelled and a runtime would wait for it at exit.
    let (sender, pasted) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        let line = std::io::stdin().lock().lines().map_while(|line| line.ok()).find(|line| !line.trim().is_empty());
        let _ = sender.send(line.map(Secret::from));
    });
    Ok(pasted.await.unwrap_or_default())
}

/// The server chose the address, so it is one argument and never meets a shell.
fn open_browser(url: &str) -> std::io::Result<()> {
    let mut command = match std::env::var_os("BROWSER").filter(|program| !program.is_empty()) {
        Some(program) => Command::new(program),
        None if cfg!(target_os = "macos") => Command::new("open"),
        None if cfg!(windows) => {
            let mut command = Command::new("rundll32");
            command.arg("url.dll,FileProtocolHandler");
            command
        }
        None => Command::new("xdg-open"),
    };
    let mut browser = command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    std::thread::spawn(move || browser.wait());
    Ok(())
}
