// A plain script that blocks, so that the page never flashes in the wrong theme or layout.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "auto";
document.documentElement.dataset.sidebar = localStorage.getItem("chatsite:sidebar") ?? "open";

// The server shows dates in the user's own time zone.
const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
document.cookie = `chatsite_zone=${timeZone}; path=/; max-age=31536000; samesite=lax`;
