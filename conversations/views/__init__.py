"""The HTML pages, and the fragments that their scripts load.

- Chatting: `chat` is the main page, `sidebar` builds its list of conversations, and `outline` and
  `file_text` are fragments that it loads.
- Other pages: `projects`, `shares`, and `memory` with its `learning` panel.
- Settings: `settings`, `saved_prompts` and `tokens` are a user's own pages, and `connect` and
  `search_by_meaning` an administrator's. `settings_page` renders a tab.

`mcp` is the route that editors call, and `decorators` has the login check for async views.
"""
