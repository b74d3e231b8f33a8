"""What a user can do, shared by the socket, the API and the pages.

A service that acts for a user takes the owner's id first, and reports a problem by raising a
`ServiceError`.

- Chatting: `messages` sends and stops, `streams` follows the replies, and `links` attaches what a
  link holds.
- Conversations: `conversations`, `projects` and `shares` manage each of those, `search` searches
  them, and `transfer` imports and exports them. `deletion` deletes, and `consequences` says
  beforehand what else would change.
- What a model is sent: `context` compacts, `controls` pins and excludes, and `recall` keeps
  messages out of recall. `inspector` shows a request, `file_text` how much of a file was sent, and
  `forecast` what a reply will lack.
- Memory: `memory` carries out decisions on notes, `memory_overview` lists them, `memory_news`
  counts the new ones, and `learning` learns on request. `editors` does the work behind `/mcp`.
- The site: `connections` and `search_by_meaning` set up models. `usage`, `site_health` and
  `privacy` report on the site, and `recovery` clears up after a crash.
"""
