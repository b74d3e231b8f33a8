// Menus that close when left, the confirmation dialog, and the theme switch.

function openMenus() {
  return document.querySelectorAll("details.menu[open]");
}

document.addEventListener("click", (event) => {
  for (const menu of openMenus()) {
    const pickedItem = event.target.closest(".menu-list .menu-item");
    if (!menu.contains(event.target) || pickedItem) {
      // Or the keyboard would be left on an item that is no longer shown.
      if (menu.contains(document.activeElement)) {
        menu.querySelector("summary").focus();
      }
      menu.open = false;
    }
  }
});

// A turn's menu opens towards the side that has room for it.
document.addEventListener("click", (event) => {
  const menu = event.target.closest(".turn-menu");
  menu?.classList.toggle("opens-up", menu.getBoundingClientRect().top > innerHeight / 2.5);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    for (const menu of openMenus()) {
      menu.open = false;
      menu.querySelector("summary").focus();
    }
  }
});

document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const isDark = root.dataset.theme === "auto" ? systemIsDark : root.dataset.theme === "dark";
  const other = isDark ? "light" : "dark";
  root.dataset.theme = isDark === systemIsDark ? other : "auto";
  // The admin reads the same key.
  localStorage.setItem("theme", root.dataset.theme);
});

export function confirmDeletion(question, consequence) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("h2").textContent = question;
  dialog.querySelector("p").textContent = consequence;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
