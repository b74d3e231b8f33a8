// What every page with the sidebar needs.

import "./menus.js";
import "./theme.js";
import "./background.js";
import "./drafts.js";
import "./length-limits.js";
import "./search.js";
import "./shortcuts.js";
import "./sidebar.js";
import "./sidebar-actions.js";
import "./unsaved-changes.js";
