//! The groups that exist without any settings. Lists of names are separated by spaces.

/// Name, description, tools. A group that names no tool holds whatever a host registers in it.
pub(crate) const ATOMIC: &[(&str, &str, &str)] = &[
    ("web", "Search the web and read pages", "web_search web_extract"),
    ("search", "Search the web", "web_search"),
    ("terminal", "Run commands and background processes", "terminal process"),
    ("file", "Read, write, edit and search files", "read_file write_file patch search_files"),
    ("code_execution", "Run scripts that call tools", "execute_code"),
    ("delegation", "Hand work to sub-agents", "delegate_task"),
    ("conversations", "Watch and message running agents", ""),
    ("vision", "Look at images", "vision_analyze"),
    ("video", "Look at videos", "video_analyze"),
    ("image_gen", "Make images", "image_generate"),
    ("tts", "Speak text", "text_to_speech"),
    ("skills", "Read and manage skills", "skills_list skill_view skill_manage"),
    (
        "browser",
        "Drive a browser",
        "browser_navigate browser_snapshot browser_click browser_type browser_scroll browser_back browser_press \
         browser_get_images browser_vision browser_console browser_cdp browser_dialog web_search",
    ),
    ("homeassistant", "Control Home Assistant", "ha_list_entities ha_get_state ha_list_services ha_call_service"),
    (
        "kanban",
        "Work on a task board",
        "kanban_show kanban_list kanban_complete kanban_block kanban_heartbeat kanban_comment kanban_create \
         kanban_link kanban_unblock kanban_attach kanban_attach_url kanban_attachments",
    ),
    ("todo", "Keep a task list", "todo"),
    ("memory", "Remember across conversations", "memory"),
    ("session_search", "Search past conversations", "session_search"),
    ("clarify", "Ask the user a question", "clarify"),
    ("cronjob", "Schedule work", "cronjob"),
    ("computer_use", "Drive a desktop", "computer_use"),
    ("x_search", "Search X", "x_search"),
    ("discord", "Take part in Discord", "discord"),
    ("discord_admin", "Manage a Discord server", "discord_admin"),
    ("video_gen", "Make videos", ""),
    ("project", "Manage projects", ""),
    ("context_engine", "Manage the context window", ""),
    ("yuanbao", "Take part in Yuanbao", ""),
    ("feishu_doc", "Read Feishu documents", ""),
    ("feishu_drive", "Use Feishu Drive", ""),
    ("spotify", "Control Spotify", ""),
];

/// Name, description, included groups.
pub(crate) const COMPOSITE: &[(&str, &str, &str)] = &[
    ("debugging", "Commands, files and the web", "terminal web file"),
    ("safe", "Nothing that touches the machine", "web vision image_gen"),
];

/// Name, description, tools, included groups. Disabling one of these leaves the core tools.
pub(crate) const BUNDLES: &[(&str, &str, &str, &str)] = &[
    (
        "hermes-acp",
        "An agent inside an editor",
        "",
        "web terminal file vision skills browser todo memory session_search code_execution delegation",
    ),
    ("hermes-api-server", "An agent behind an HTTP API", "", "hermes-acp image_gen cronjob homeassistant"),
    ("coding", "An agent that writes code", "read_terminal close_terminal", "hermes-acp clarify"),
    (CORE, "The core tools", "", "coding image_gen tts cronjob homeassistant kanban computer_use"),
    ("hermes-cron", "A scheduled agent", "", CORE),
    ("hermes-webhook", "An agent that answers untrusted requests", "", "web vision clarify"),
    (GATEWAY, "Every messaging platform", "", "hermes-webhook"),
];

/// Tools of Hermes that need an agent's own state, so that only the host of its loop can register them.
pub(crate) const LOOP_OWNED: [&str; 4] = ["todo", "memory", "session_search", "delegate_task"];

/// The bundle that defines which tools are core.
pub(crate) const CORE: &str = "hermes-cli";
/// The bundle that every platform's bundle joins.
pub(crate) const GATEWAY: &str = "hermes-gateway";

/// A messaging platform, and the groups that its bundle has beyond the core.
pub(crate) const PLATFORMS: &[(&str, &str)] = &[
    ("telegram", ""),
    ("whatsapp", ""),
    ("slack", ""),
    ("signal", ""),
    ("bluebubbles", ""),
    ("homeassistant", ""),
    ("email", ""),
    ("sms", ""),
    ("mattermost", ""),
    ("matrix", ""),
    ("dingtalk", ""),
    ("wecom", ""),
    ("wecom-callback", ""),
    ("weixin", ""),
    ("qqbot", ""),
    ("discord", "discord discord_admin"),
    ("feishu", "feishu_doc feishu_drive"),
    ("yuanbao", "yuanbao"),
];
