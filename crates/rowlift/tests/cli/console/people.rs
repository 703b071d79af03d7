//! Whose account a verified ID token leads to.

use serde_json::json;

use crate::support::Folder;

const PROJECT: &str =
    "connections: { id: { oidc: { issuer: 'https://id.example.com', client_id: rowlift } } }
flows: { staff: { source: oidc } }";

#[test]
fn an_account_follows_issuer_and_subject_and_no_name_passes_for_another() {
    let folder = Folder::new();
    let runner = folder.runner(PROJECT).unwrap();
    let earlier = json!({
        "name": "ann@example.com (staff)", "issuer": "a", "subject": "old", "role": null, "signed_in_on": "",
    });
    folder.store().remember("person", r#"["a","old"]"#, Some(&earlier.to_string())).unwrap();
    let sign_in = |iss: &str, sub: &str, name: &str| {
        let claims = json!({
            "iss": iss, "sub": sub, "preferred_username": name, "email": "bo@example.com", "email_verified": sub == "bo",
        });
        runner.provision("staff", claims.as_object().unwrap()).map(|person| person.name)
    };
    for (iss, sub, chosen, name) in [
        ("a", "old", "renamed", "ann@example.com (staff)"),
        ("a", "x", "cy", "cy (staff)"),
        ("a", "X", "cy", "cy (staff 2)"),
        ("b", "x", "C\u{200b}y", "C\u{200b}y (staff 3)"),
        ("a", "x", "ann@example.com", "cy (staff)"),
        ("a", "eve", "bo@example.com", "bo@example.com (staff, unverified)"),
        ("a", "bo", "bo@example.com", "bo@example.com (staff)"),
    ] {
        assert_eq!(sign_in(iss, sub, chosen).unwrap(), name);
    }
    assert!(sign_in("a", "", "cy").unwrap_err().message.contains("no subject"));
    assert_eq!(runner.people().unwrap().len(), 6);
}
