//! ServiceNow's Python clients against the running binary. The cases are in `tests/clients`.

use std::path::Path;
use std::process::Command;

use crate::served::PASSWORD;
use crate::support::{Folder, Ran};

fn drive(folder: &Folder, script: &str, serve: &str) {
    let python = std::env::var("ROWLIFT_TEST_PYTHON")
        .expect("ROWLIFT_TEST_PYTHON is not set; run the tests with scripts/test");
    let clients = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients");
    std::fs::copy(clients.join("rowlift.yaml"), folder.path("rowlift.yaml")).unwrap();
    let rows: String = (0..250).map(|rank| format!("Imported,{rank},Group {}\n", rank % 3)).collect();
    folder
        .write("incidents.csv", format!("short_description,rank,group\n{rows}"))
        .run("run incidents")
        .exits(0);
    let served = folder.user("admin --role admin").serve_with(serve);
    let mut command = folder.prepare(Command::new(python));
    // No proxy or certificate setting of the machine's may come between the client and the server.
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("ROWLIFT_URL", &served.url).env("ROWLIFT_PASSWORD", PASSWORD).arg(clients.join(script));
    Ran::of(command.spawn().unwrap()).exits(0).says(&["\nOK"]);
}

#[test]
fn pysnc_works_over_tls() {
    let (folder, mut openssl) = (Folder::new(), Command::new("openssl"));
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=rowlift \
                   -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem";
    openssl.args(request.split_whitespace());
    Ran::of(folder.prepare(openssl).spawn().unwrap()).exits(0);
    drive(&folder, "with_pysnc.py", "--tls-cert cert.pem --tls-key key.pem");
}

#[test]
fn pysnow_works() {
    drive(&Folder::new(), "with_pysnow.py", "");
}
