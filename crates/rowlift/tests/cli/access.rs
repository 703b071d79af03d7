//! Who gets in, and what they may do.

use serde_json::json;

use crate::served::Ask;
use crate::support::Folder;

#[test]
fn only_health_answers_without_credentials() {
    let folder = Folder::example();
    let served = folder.serve();
    served.anonymous("GET", "/healthz").reply().is(200);
    let refused = served.anonymous("GET", "/api/rowlift/me").reply().is(401);
    assert_eq!(refused.json()["error"]["message"], "User is not authenticated");
    assert!(refused.header("www-authenticate").starts_with("Basic"));
    served.anonymous("GET", "/api/rowlift/me").basic_auth("admin", Some("wrong")).reply().is(401);
    served.get("/api/rowlift/me").is(200).says("admin");
    served.post("/nothing/here", &json!({})).is(400);
    assert_eq!(served.stop(), Some(0));
}
