// Warns the user as they come near their daily limit of tokens.

import { api } from "./http.js";

const WARNING_SHARE = 0.8;

// The page has this element only if the user has a limit.
const warning = document.getElementById("daily-limit");

export async function refreshDailyLimit() {
  if (!warning) {
    return;
  }
  const { daily_token_limit: limit, tokens_today: used } = await api("GET", "/settings");
  warning.hidden = limit === null || used < limit * WARNING_SHARE;
  if (!warning.hidden) {
    const text = gettext(
      "You have used %(used)s of your %(limit)s tokens for today. The count starts again at midnight UTC.",
    );
    const figures = { used: used.toLocaleString(), limit: limit.toLocaleString() };
    warning.textContent = interpolate(text, figures, true);
  }
}
