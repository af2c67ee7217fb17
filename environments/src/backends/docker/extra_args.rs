//! `docker run` flags, turned into fields of the engine's create request.

use serde_json::{Value, json};

/// How a flag's value goes into its field.
#[derive(Clone, Copy)]
enum Shape {
    /// The flag takes no value.
    Switch,
    /// The parsed value replaces the field.
    Set(fn(&str) -> Option<Value>),
    /// The parsed value joins the field's list.
    Append(fn(&str) -> Option<Value>),
    /// The value is a name and a value for the field's table, with this character between them.
    Entry(char),
    /// The value is a port to publish.
    Port,
}

use Shape::{Append, Entry, Port, Set, Switch};

/// Each flag's spellings, the path of its field in the request, and how its value goes there.
const FLAGS: &[(&[&str], &str, Shape)] = &[
    (&["--add-host"], "HostConfig/ExtraHosts", Append(text)),
    (&["--cap-add"], "HostConfig/CapAdd", Append(text)),
    (&["--cap-drop"], "HostConfig/CapDrop", Append(text)),
    (&["--cpus"], "HostConfig/NanoCpus", Set(cpus)),
    (&["--cpuset-cpus"], "HostConfig/CpusetCpus", Set(text)),
    (&["--device"], "HostConfig/Devices", Append(device)),
    (&["--dns"], "HostConfig/Dns", Append(text)),
    (&["--dns-search"], "HostConfig/DnsSearch", Append(text)),
    (&["--env", "-e"], "Env", Append(assignment)),
    (&["--gpus"], "HostConfig/DeviceRequests", Append(gpus)),
    (&["--group-add"], "HostConfig/GroupAdd", Append(text)),
    (&["--hostname", "-h"], "Hostname", Set(text)),
    (&["--init"], "HostConfig/Init", Switch),
    (&["--ipc"], "HostConfig/IpcMode", Set(text)),
    (&["--label", "-l"], "Labels", Entry('=')),
    (&["--memory", "-m"], "HostConfig/Memory", Set(size)),
    (&["--memory-swap"], "HostConfig/MemorySwap", Set(size)),
    (&["--mount"], "HostConfig/Mounts", Append(mount)),
    (&["--network", "--net"], "HostConfig/NetworkMode", Set(text)),
    (&["--pids-limit"], "HostConfig/PidsLimit", Set(number)),
    (&["--platform"], "Platform", Set(text)),
    (&["--privileged"], "HostConfig/Privileged", Switch),
    (&["--publish", "-p"], "HostConfig/PortBindings", Port),
    (&["--read-only"], "HostConfig/ReadonlyRootfs", Switch),
    (&["--runtime"], "HostConfig/Runtime", Set(text)),
    (&["--security-opt"], "HostConfig/SecurityOpt", Append(text)),
    (&["--shm-size"], "HostConfig/ShmSize", Set(size)),
    (&["--sysctl"], "HostConfig/Sysctls", Entry('=')),
    (&["--tmpfs"], "HostConfig/Tmpfs", Entry(':')),
    (&["--ulimit"], "HostConfig/Ulimits", Append(ulimit)),
    (&["--user", "-u"], "User", Set(text)),
    (&["--userns"], "HostConfig/UsernsMode", Set(text)),
    (&["--volume", "-v"], "HostConfig/Binds", Append(text)),
    (&["--volumes-from"], "HostConfig/VolumesFrom", Append(text)),
];

/// Applies the flags. One that is not understood is an error, since ignoring it could weaken the sandbox.
pub(super) fn apply(arguments: &[String], request: &mut Value) -> Result<(), String> {
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        let (flag, attached) = match argument.split_once('=') {
            Some((flag, value)) => (flag, Some(value)),
            None => (argument, None),
        };
        let Some((_, path, shape)) = FLAGS.iter().find(|(names, ..)| names.contains(&flag)) else {
            let known: Vec<_> = FLAGS.iter().map(|(names, ..)| names[0]).collect();
            return Err(format!(
                "TERMINAL_DOCKER_EXTRA_ARGS: `{flag}` is not supported; these are: {}",
                known.join(" ")
            ));
        };
        let value = match (attached, shape) {
            (Some(value), _) => Some(value),
            (None, Switch) => Some("true"),
            (None, _) => arguments.next(),
        };
        let value = value.ok_or_else(|| format!("TERMINAL_DOCKER_EXTRA_ARGS: `{flag}` needs a value"))?;
        store(request, path, *shape, value)
            .ok_or_else(|| format!("TERMINAL_DOCKER_EXTRA_ARGS: `{value}` is not a value that `{flag}` takes"))?;
    }
    Ok(())
}

fn store(request: &mut Value, path: &str, shape: Shape, value: &str) -> Option<()> {
    let field = path.split('/').fold(&mut *request, |parent, name| &mut parent[name]);
    match shape {
        Switch => *field = value.parse::<bool>().ok()?.into(),
        Set(parse) => *field = parse(value)?,
        Append(parse) => push(field, parse(value)?),
        Entry(separator) => {
            let (name, value) = value.split_once(separator).unwrap_or((value, ""));
            field[name] = value.into();
        }
        Port => {
            let (inner, binding) = port(value)?;
            push(&mut field[&inner], binding);
            request["ExposedPorts"][inner] = json!({});
        }
    }
    Some(())
}

pub(super) fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

fn text(value: &str) -> Option<Value> {
    (!value.is_empty()).then(|| value.into())
}

fn assignment(value: &str) -> Option<Value> {
    value.contains('=').then(|| value.into())
}

fn number(value: &str) -> Option<Value> {
    value.parse::<i64>().ok().map(Value::from)
}

fn cpus(value: &str) -> Option<Value> {
    value.parse::<f64>().ok().filter(|count| *count >= 0.0).map(|count| ((count * 1e9) as i64).into())
}

fn size(value: &str) -> Option<Value> {
    parse_size(value).map(Value::from)
}

/// Reads a size such as `512m` or `1.5GiB` as a number of bytes.
pub(super) fn parse_size(text: &str) -> Option<i64> {
    let text = text.to_ascii_lowercase();
    let unit_start = text.find(|letter: char| letter.is_ascii_alphabetic()).unwrap_or(text.len());
    let (amount, unit) = text.split_at(unit_start);
    let prefix = unit.trim_end_matches('b').trim_end_matches('i');
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix)?;
    let bytes_per_unit = (1_u64 << (10 * power)) as f64;
    Some((amount.parse::<f64>().ok()? * bytes_per_unit) as i64)
}

fn device(value: &str) -> Option<Value> {
    let (host, inner, access) = match value.split(':').collect::<Vec<_>>()[..] {
        [host] => (host, host, "rwm"),
        [host, inner] if inner.starts_with('/') => (host, inner, "rwm"),
        [host, access] => (host, host, access),
        [host, inner, access] => (host, inner, access),
        _ => return None,
    };
    Some(json!({"PathOnHost": host, "PathInContainer": inner, "CgroupPermissions": access}))
}

fn gpus(value: &str) -> Option<Value> {
    let value = value.trim_matches('"');
    Some(match (value.strip_prefix("device="), value.trim_start_matches("count=")) {
        (Some(ids), _) if !ids.contains('=') => {
            json!({"DeviceIDs": ids.split(',').collect::<Vec<_>>(), "Capabilities": [["gpu"]]})
        }
        (_, "all") => json!({"Count": -1, "Capabilities": [["gpu"]]}),
        (_, count) => json!({"Count": number(count)?, "Capabilities": [["gpu"]]}),
    })
}

fn mount(value: &str) -> Option<Value> {
    let mut mount = json!({"Type": "volume"});
    for option in value.split(',') {
        match option.split_once('=').unwrap_or((option, "true")) {
            ("type", kind @ ("bind" | "volume" | "tmpfs")) => mount["Type"] = kind.into(),
            ("source" | "src", path) => mount["Source"] = path.into(),
            ("target" | "destination" | "dst", path) => mount["Target"] = path.into(),
            ("readonly" | "ro", switch) => mount["ReadOnly"] = (switch == "1" || switch.parse().ok()?).into(),
            _ => return None,
        }
    }
    Some(mount)
}

fn ulimit(value: &str) -> Option<Value> {
    let (name, limits) = value.split_once('=')?;
    let (soft, hard) = limits.split_once(':').unwrap_or((limits, limits));
    Some(json!({"Name": name, "Soft": number(soft)?, "Hard": number(hard)?}))
}

/// Reads `[[address:]outer:]inner[/protocol]` as the container's port and its binding on the host.
fn port(value: &str) -> Option<(String, Value)> {
    let (value, protocol) = value.split_once('/').unwrap_or((value, "tcp"));
    let mut parts = value.rsplitn(3, ':');
    let inner: u16 = parts.next()?.parse().ok()?;
    let outer = parts.next().unwrap_or_default();
    let address = parts.next().unwrap_or_default().trim_matches(['[', ']']);
    let binding = json!({"HostIp": address, "HostPort": outer});
    Some((format!("{inner}/{protocol}"), binding))
}

#[cfg(test)]
mod tests {
    use bollard::models::ContainerCreateBody;

    use super::*;

    fn applied(line: &str) -> Result<Value, String> {
        let mut request = json!({"HostConfig": {"CapAdd": ["CHOWN"]}});
        apply(&line.split(' ').map(str::to_owned).collect::<Vec<_>>(), &mut request).map(|()| request)
    }

    #[test]
    fn flags_reach_the_fields_that_the_engine_reads() {
        let request = applied(
            "--cap-add NET_RAW --read-only --shm-size=1.5g -e A=b=c -l k=v --gpus all -p 127.0.0.1:80:8080 \
             --ulimit nofile=1:2 --device /dev/x:r --mount type=bind,src=/a,dst=/b,ro --cpus 0.5",
        );
        let wanted = json!({
            "Env": ["A=b=c"], "Labels": {"k": "v"}, "ExposedPorts": {"8080/tcp": {}},
            "HostConfig": {
                "CapAdd": ["CHOWN", "NET_RAW"], "ReadonlyRootfs": true, "ShmSize": 1_610_612_736, "NanoCpus": 500_000_000,
                "DeviceRequests": [{"Count": -1, "Capabilities": [["gpu"]]}],
                "PortBindings": {"8080/tcp": [{"HostIp": "127.0.0.1", "HostPort": "80"}]},
                "Ulimits": [{"Name": "nofile", "Soft": 1, "Hard": 2}],
                "Devices": [{"PathOnHost": "/dev/x", "PathInContainer": "/dev/x", "CgroupPermissions": "r"}],
                "Mounts": [{"Type": "bind", "Source": "/a", "Target": "/b", "ReadOnly": true}],
            },
        });
        let typed: ContainerCreateBody = serde_json::from_value(request.unwrap()).unwrap();
        assert_eq!(serde_json::to_value(typed).unwrap(), wanted);
    }

    #[test]
    fn no_field_is_misspelt() {
        for (names, path, _) in FLAGS.iter().filter(|(_, path, _)| *path != "Platform") {
            let mut spellings = ["1", "a=1", "true", "dst=/a"].into_iter().map(|value| format!("{}={value}", names[0]));
            let request = spellings.find_map(|line| applied(&line).ok()).unwrap();
            let typed: ContainerCreateBody = serde_json::from_value(request).unwrap();
            assert!(serde_json::to_value(typed).unwrap().pointer(&format!("/{path}")).is_some(), "{path}");
        }
    }

    #[test]
    fn a_flag_that_is_not_understood_is_named() {
        assert!(applied("--cgroup-parent x").unwrap_err().contains("`--cgroup-parent` is not supported"));
        assert!(applied("--memory").unwrap_err().contains("needs a value"));
        assert!(applied("--memory lots").unwrap_err().contains("`lots`"));
    }
}
