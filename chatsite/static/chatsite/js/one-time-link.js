// Reloading the page that shows a one-time link would send its form again, and make a second link.
history.replaceState(null, "", document.currentScript.dataset.then);
