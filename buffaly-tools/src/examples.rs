//! What a small model is shown of the workspace's tools. Each example mends a habit of such models.

use buffaly_core::tool::Example;
use serde_json::json;

/// They write a guess before they have read.
pub(crate) fn read_first() -> Example {
    Example::new("Put the title of post.md in title.txt", "title.txt now says: Spring sale")
        .call("read_file", json!({"path": "post.md"}), "# Spring sale")
        .call("write_file", json!({"path": "title.txt", "content": "Spring sale"}), "Created `title.txt`.")
}

/// They give up at a failure, or edit the check that failed.
pub(crate) fn mend_the_cause() -> Example {
    let edit = json!({"path": "style.ini", "old_text": "indent: 8", "new_text": "indent: 2"});
    Example::new("python3 lint.py fails, can you fix it?", "It passes now. I set indent to 2 in style.ini.")
        .call("run_command", json!({"command": "python3 lint.py"}), "The command FAILED. style.ini: indent must be 2")
        .call("read_file", json!({"path": "style.ini"}), "indent: 8")
        .call("edit_file", edit, "Edited `style.ini`.")
        .call("run_command", json!({"command": "python3 lint.py"}), "Exit status 0.")
}

/// They guess a path to search in.
pub(crate) fn search_everywhere() -> Example {
    let found = "shop/cart.py:4:class Basket:";
    Example::new("Where is Basket defined?", "In shop/cart.py.").call("grep", json!({"pattern": "Basket"}), found)
}
