//! An approval as an elicitation.

use rmcp::model::{ElicitRequest, ElicitResult, ElicitationAction};
use rmcp::{ErrorData, RoleServer, service::RequestContext};
use serde_json::{Value, json};
use toolyard_registry::{ApprovalRequest, Decision};

pub(super) fn client_can_answer(request: &RequestContext<RoleServer>) -> bool {
    let elicitation = request.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    elicitation.is_some_and(|elicitation| elicitation.supports_form())
}

pub(super) fn question(request: &ApprovalRequest) -> Result<ElicitRequest, ErrorData> {
    let decision = json!({
        "type": "string",
        "title": "Allow it?",
        "description": "once: only this time. session: this kind of action until the server ends; for a deletion \
                        only these paths, and for a connection only this host. always: the same from now on. \
                        deny: refuse.",
        "enum": ["once", "session", "always", "deny"],
        "default": "once",
    });
    let params = json!({
        "mode": "form",
        "message": format!("This needs your approval ({}):\n\n{}", request.reason, request.action),
        "_meta": {"toolyard/approval": {"action": request.action, "reason": request.reason}},
        "requestedSchema": {"type": "object", "properties": {"decision": decision}},
    });
    let params = serde_json::from_value(params).map_err(|cause| ErrorData::internal_error(cause.to_string(), None))?;
    Ok(ElicitRequest::new(params))
}

/// Reads the client's answer. Some clients show only an accept button, so accepting with no choice allows the
/// action once.
pub(super) fn decision(answer: &ElicitResult) -> Decision {
    if answer.action != ElicitationAction::Accept {
        return Decision::Deny;
    }
    match answer.content.as_ref().and_then(|content| content.get("decision")) {
        None | Some(Value::Null) => Decision::Once,
        Some(choice) if choice == "once" => Decision::Once,
        Some(choice) if choice == "session" => Decision::Session,
        Some(choice) if choice == "always" => Decision::Always,
        Some(_) => Decision::Deny,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_yes_allows() {
        for (answer, wanted) in [
            (json!({"action": "accept"}), Decision::Once),
            (json!({"action": "accept", "content": {"decision": "session"}}), Decision::Session),
            (json!({"action": "accept", "content": {"decision": "always"}}), Decision::Always),
            (json!({"action": "accept", "content": {"decision": "deny"}}), Decision::Deny),
            (json!({"action": "accept", "content": {"decision": false}}), Decision::Deny),
            (json!({"action": "decline", "content": {"decision": "always"}}), Decision::Deny),
            (json!({"action": "cancel"}), Decision::Deny),
        ] {
            assert_eq!(decision(&serde_json::from_value(answer.clone()).unwrap()), wanted, "{answer}");
        }
    }
}
