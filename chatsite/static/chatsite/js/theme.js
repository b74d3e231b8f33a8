// The switch between light and dark.

document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const isDark = root.dataset.theme === "auto" ? systemIsDark : root.dataset.theme === "dark";
  const other = isDark ? "light" : "dark";
  root.dataset.theme = isDark === systemIsDark ? other : "auto";
  // The admin reads the same key.
  localStorage.setItem("theme", root.dataset.theme);
});
