//! Makes the files that a container writes to a mounted project belong to the user.

use bollard::models::{ContainerCreateBody, SystemInfo};
use serde_json::Value;

use crate::Setup;
use crate::sandbox::user::User;

/// Has the container run as the project's user, unless the settings name another. Returns that user if it does.
pub(super) fn run_as_user(setup: &Setup, request: &mut Value, home: &str) -> Option<User> {
    let user = User::of_project(setup)?;
    if let Some(named) = request["User"].as_str() {
        return (named == user.to_string()).then_some(user);
    }
    request["User"] = user.to_string().into();
    // The image has no account for this user, so nothing else would give it a home.
    request["Env"].as_array_mut()?.insert(0, format!("HOME={home}").into());
    Some(user)
}

/// Corrects the request for an engine whose containers have other user ids than the host.
pub(super) fn fit_to_engine(setup: &Setup, body: &mut ContainerCreateBody, engine: &SystemInfo) {
    let host = body.host_config.get_or_insert_default();
    let project = setup.project.as_deref().and_then(|project| project.to_str());
    let mounted = host.mounts.iter().flatten().filter_map(|mount| mount.source.as_deref());
    let bound = host.binds.iter().flatten().filter_map(|bind| bind.split(':').next());
    let mounts_project = mounted.chain(bound).any(|source| Some(source) == project);
    if !mounts_project || host.userns_mode.is_some() {
        return;
    }
    let has_option = |name: &str| engine.security_options.iter().flatten().any(|option| option.contains(name));
    if has_option("name=rootless") {
        // A rootless engine's root is the user who runs it, and any other id is a stranger on the host.
        if body.user == Some(User::current().to_string()) {
            body.user = Some("0:0".into());
        }
    } else if has_option("name=userns") {
        host.userns_mode = Some("host".into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Settings;

    #[test]
    fn the_user_is_translated_for_engines_that_shift_ids() {
        let setup = Setup::new(Settings::default(), "unused", Default::default()).with_project("/srv/app");
        let me = User::current().to_string();
        let fitted = |option: &str| {
            let request = json!({"User": me, "HostConfig": {"Mounts": [{"Source": "/srv/app"}]}});
            let mut body: ContainerCreateBody = serde_json::from_value(request).unwrap();
            let engine = SystemInfo { security_options: Some(vec![option.into()]), ..SystemInfo::default() };
            fit_to_engine(&setup, &mut body, &engine);
            (body.user.unwrap(), body.host_config.unwrap().userns_mode)
        };
        assert_eq!(fitted("name=seccomp"), (me.clone(), None));
        assert_eq!(fitted("name=rootless"), ("0:0".into(), None));
        assert_eq!(fitted("name=userns"), (me.clone(), Some("host".into())));

        let own_volume = json!({"User": me, "HostConfig": {"Binds": ["/srv/app:/srv/app:z"]}});
        let mut body: ContainerCreateBody = serde_json::from_value(own_volume).unwrap();
        let engine = SystemInfo { security_options: Some(vec!["name=userns".into()]), ..SystemInfo::default() };
        fit_to_engine(&setup, &mut body, &engine);
        assert_eq!(body.host_config.unwrap().userns_mode.as_deref(), Some("host"));
    }
}
