//! Modal, reached directly through its official SDK, or through a managed gateway.

mod direct;
mod gateway;
mod managed;
mod packages;
mod relay;
mod sidecar;

use std::sync::Arc;

use self::direct::Direct;
use self::gateway::Gateway;
use self::managed::Managed;
use crate::sandbox::cloud::{Cloud, Service};
use crate::{Error, Provider, Setup};

/// A service, or what to do to get credentials for it.
type Choice = Result<Arc<dyn Service>, String>;

pub(crate) fn provider(setup: &Arc<Setup>) -> Result<Arc<dyn Provider>, Error> {
    let direct: Choice = Direct::new(setup).map(|direct| Arc::new(direct) as _);
    let gateway = Gateway::new(setup);
    let wants_gateway = !matches!(gateway, Ok(None));
    let managed: Choice = match gateway {
        Ok(Some(gateway)) => Ok(Arc::new(Managed::new(setup, gateway))),
        Ok(None) => Err(gateway::how_to_sign_in(setup)),
        Err(problem) => Err(problem),
    };
    let services = [&direct, &managed].into_iter().flatten().cloned().collect();
    let chosen = match setup.settings.modal_mode.trim().to_lowercase().as_str() {
        "direct" => direct.map_err(|fix| format!("Modal's direct mode has no credentials. {fix}")),
        "managed" => managed.map_err(|fix| format!("Modal's managed mode cannot reach its gateway. {fix}")),
        // A broken sign-in is reported, since falling back would bill another account and show another disk.
        "auto" if wants_gateway => managed,
        "auto" => direct.map_err(|fix| {
            let other = gateway::how_to_sign_in(setup);
            format!(
                "The modal backend has no credentials for either mode. For direct mode: {fix} For managed mode: {other}"
            )
        }),
        other => Err(format!("`{other}` is not a Modal mode. Set TERMINAL_MODAL_MODE to auto, direct or managed.")),
    };
    let chosen = chosen.map_err(Error::Unavailable);
    let names = &[direct::NAME, managed::NAME];
    Ok(Arc::new(Cloud { setup: Arc::clone(setup), chosen, services, names }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    const PAIR: [&str; 2] = ["MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET"];
    const SIGNED_IN: &str = "\u{feff}{\"providers\": {\"nous\": {\"access_token\": \"from-the-file\"}}}\r\n";

    fn provider_with(mode: &str, set: &[&str], auth: Option<&str>) -> Arc<dyn Provider> {
        let home = tempfile::tempdir().unwrap();
        auth.inspect(|text| std::fs::write(home.path().join("auth.json"), text).unwrap());
        let urls =
            [("MODAL_SERVER_URL", "http://127.0.0.1:1/direct"), ("MODAL_GATEWAY_URL", "http://127.0.0.1:1/managed")];
        let variables = set.iter().map(|name| (*name, "made-up")).chain(urls).map(|(k, v)| (k.into(), v.into()));
        let settings = Settings { modal_mode: mode.into(), ..Settings::default() };
        provider(&Arc::new(Setup::new(settings, home.path(), variables.collect()))).unwrap()
    }

    #[test]
    fn auto_prefers_the_gateway() {
        assert!(provider_with("auto", &PAIR, None).place().contains("direct"));
        assert!(provider_with("auto", &PAIR, Some("{}")).place().contains("direct"));
        assert!(provider_with("Direct", &PAIR, Some(SIGNED_IN)).place().contains("direct"));
        let signed_in = provider_with("auto", &PAIR, Some(SIGNED_IN));
        assert!(signed_in.place().contains("managed"));
        assert_eq!(signed_in.secrets()[0].1, "from-the-file");
    }

    #[tokio::test]
    async fn each_way_of_lacking_credentials_has_its_own_message() {
        for (mode, set, auth, expected) in [
            ("auto", &[][..], None, "either mode"),
            ("auto", &PAIR, Some("{"), "auth.json is not valid"),
            ("direct", &["TOOL_GATEWAY_USER_TOKEN"], None, "Set MODAL_TOKEN_ID and MODAL_TOKEN_SECRET"),
            ("direct", &PAIR[..1], None, "but MODAL_TOKEN_SECRET is not"),
            ("direct", &PAIR[1..], None, "but MODAL_TOKEN_ID is not"),
            ("managed", &PAIR, None, "Set TOOL_GATEWAY_USER_TOKEN"),
            ("gateway", &PAIR, None, "`gateway` is not a Modal mode"),
        ] {
            let message = provider_with(mode, set, auth).probe().await.unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
