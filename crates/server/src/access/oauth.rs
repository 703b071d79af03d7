//! `/oauth_token.do`. Tokens are signed, not stored, so signing in never waits for the store's writer.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use aws_lc_rs::hmac;
use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Form, Json};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jiff::Timestamp;
use rowlift_model::Result;
use rowlift_runner::{ApiKey, HashedPassword, User, random_secret};
use serde::Deserialize;
use serde_json::json;

use super::users::Users;
use super::{basic, refuse_other_sites};
use crate::{ApiResult, App};

#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Access,
    Refresh,
}

impl Purpose {
    fn seconds(self) -> i64 {
        match self {
            Purpose::Access => 30 * 60,
            Purpose::Refresh => 100 * 24 * 60 * 60,
        }
    }
}

/// Its key is never stored, so that a copy of the store cannot be used to make tokens.
pub struct Signer(hmac::Key);

/// A user, with the stored hash of the password or key that they showed.
type SignedIn = (Arc<User>, String);

impl Signer {
    pub fn new() -> Result<Self> {
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, random_secret()?.as_bytes())))
    }

    /// The signature covers the credential, so a token ends when that is changed or revoked.
    fn sign(&self, name: &str, credential: &str, purpose: Purpose, now: Timestamp) -> String {
        let claim = format!("{}.{}", BASE64.encode(name), now.as_second() + purpose.seconds());
        let signature = hmac::sign(&self.0, signed_text(&claim, purpose, credential).as_bytes());
        format!("{claim}.{}", BASE64.encode(signature))
    }

    pub fn verify(&self, users: &Users, token: &str, purpose: Purpose) -> Option<SignedIn> {
        let (claim, signature) = token.rsplit_once('.')?;
        let (name, expiry) = claim.split_once('.')?;
        if expiry.parse::<i64>().ok()? <= Timestamp::now().as_second() {
            return None;
        }
        let user = users.named(str::from_utf8(&BASE64.decode(name).ok()?).ok()?)?;
        let signature = BASE64.decode(signature).ok()?;
        let keys = user.keys.iter().map(|key| key.digest.as_str());
        let credential = user.password.iter().map(HashedPassword::as_str).chain(keys).find(|credential| {
            hmac::verify(&self.0, signed_text(claim, purpose, credential).as_bytes(), &signature).is_ok()
        })?;
        Some((user.clone(), credential.into()))
    }
}

fn signed_text(claim: &str, purpose: Purpose, credential: &str) -> String {
    format!("{claim} {purpose:?} {credential}")
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Grant {
    grant_type: String,
    username: String,
    password: String,
    refresh_token: String,
    client_id: String,
    client_secret: String,
}

pub async fn grant(
    State(app): State<App>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    Form(grant): Form<Grant>,
) -> ApiResult<Response> {
    refuse_other_sites(&headers)?;
    let (users, signer) = (app.access.directory.users(&app).await?, &app.access.signer);
    let sign = |(user, credential): &SignedIn, purpose| {
        signer.sign(&user.name, credential, purpose, Timestamp::now())
    };
    let refusal = |status: StatusCode, error: &str, description: &str| {
        Ok((status, Json(json!({ "error": error, "error_description": description }))).into_response())
    };
    let (signed_in, refresh_token) = match grant.grant_type.as_str() {
        "password" => {
            let signed_in = by_password(&app, &users, peer.ip(), &grant.username, grant.password).await?;
            let refresh_token = signed_in.as_ref().map(|signed_in| sign(signed_in, Purpose::Refresh));
            (signed_in, refresh_token)
        }
        "refresh_token" => {
            (signer.verify(&users, &grant.refresh_token, Purpose::Refresh), Some(grant.refresh_token))
        }
        "client_credentials" => {
            let (name, secret) = basic(&headers).unwrap_or((grant.client_id, grant.client_secret));
            match users.with_key(&secret).filter(|user| user.name == name) {
                Some(user) => (Some((user, ApiKey::digest_of(&secret))), None),
                None => (by_password(&app, &users, peer.ip(), &name, secret).await?, None),
            }
        }
        _ => {
            let known = "grant_type must be password, refresh_token or client_credentials";
            return refusal(StatusCode::BAD_REQUEST, "unsupported_grant_type", known);
        }
    };
    let Some(signed_in) = signed_in else {
        return refusal(StatusCode::UNAUTHORIZED, "server_error", "access_denied");
    };
    let mut reply = json!({
        "access_token": sign(&signed_in, Purpose::Access),
        "scope": "useraccount",
        "token_type": "Bearer",
        "expires_in": Purpose::Access.seconds() - 1,
    });
    if let Some(refresh_token) = refresh_token {
        reply["refresh_token"] = refresh_token.into();
    }
    Ok(Json(reply).into_response())
}

async fn by_password(
    app: &App,
    users: &Users,
    peer: IpAddr,
    name: &str,
    password: String,
) -> ApiResult<Option<SignedIn>> {
    let user = app.access.passwords.check(users, peer, name, password).await?;
    Ok(user.and_then(|user| Some((user.clone(), user.password.as_ref()?.as_str().into()))))
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use rowlift_runner::Role;

    use super::*;

    #[test]
    fn a_token_expires() {
        let key = ApiKey { name: "k".into(), digest: "d".into(), created_on: String::new() };
        let (name, role) = ("ann".into(), Role::Reader);
        let user = User { name, role, tables: vec![], flows: vec![], password: None, keys: vec![key] };
        let (users, signer) = (Users::new(vec![user], std::time::Instant::now()), Signer::new().unwrap());
        let is_good_after = |minutes| {
            let token = signer.sign(
                "ann",
                "d",
                Purpose::Access,
                Timestamp::now() - SignedDuration::from_mins(minutes),
            );
            signer.verify(&users, &token, Purpose::Access).is_some()
        };
        assert!(is_good_after(1) && !is_good_after(30));
    }
}
