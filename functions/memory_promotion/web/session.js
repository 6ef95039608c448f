// The token of this tab: from a printed link, from a form, or from the issuer.
import { finishSignIn, refreshed } from "./pkce.js";

export const config = await (await fetch("/console/config.json")).json();

// It outlasts the access token, so it is kept out of storage.
let refreshToken;
let renewal;

export const token = () => sessionStorage.getItem("token");

export function keep(grant) {
  sessionStorage.setItem("token", grant.access_token);
  refreshToken = grant.refresh_token ?? refreshToken;
}

// Takes a token or a code out of the address, so that no bookmark or copied link holds it.
export async function arrive() {
  const linked = new URLSearchParams(location.hash.slice(1)).get("token");
  if (linked !== null) {
    history.replaceState(null, "", location.pathname);
    // Where there is an issuer, a stranger's link must not sign anyone in to the stranger's tenant.
    if (!config.signIn) keep({ access_token: linked });
  }
  const answer = new URLSearchParams(location.search);
  if (config.signIn && (answer.has("code") || answer.has("error"))) keep(await finishSignIn(config.signIn, answer));
}

// Resolves with whether there is a new token. Calls share one renewal, since a refresh token may work only once.
export async function renew(refused) {
  if (refreshToken && token() === refused) {
    const unlessSignedOut = (grant) => token() === refused && keep(grant);
    renewal ??= refreshed(config.signIn, refreshToken).then(unlessSignedOut, () => {}).finally(() => (renewal = null));
    await renewal;
  }
  return Boolean(token()) && token() !== refused;
}

export function forget() {
  sessionStorage.removeItem("token");
  refreshToken = undefined;
}
