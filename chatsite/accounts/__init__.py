"""The views that let people in.

`first_run` creates the owner's account on a new site, and `login` is the login page. `invitations`
and `forgotten_password` handle one-time links, and `single_sign_on` is OpenID Connect.
"""
