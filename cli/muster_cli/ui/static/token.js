// The token of the printed address. Local storage, unlike a cookie, belongs to one port.

let offered = null;

export function takeTokenFromAddress() {
  const found = location.hash.match(/^#token=([\w-]+)$/);
  if (!found) return;
  offered = found[1];
  history.replaceState(null, "", "/");
}

export const token = () => offered ?? localStorage.getItem("token") ?? "";

// Only a token that works is stored, so that a bad link cannot lock other tabs out.
export function settleToken(accepted) {
  if (offered && accepted) localStorage.setItem("token", offered);
  offered = null;
}
