// Files that are dragged onto the page.

export function onDrop(take, showTarget) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  let depth = 0;
  addEventListener("dragenter", (event) => hasFiles(event) && showTarget(++depth > 0));
  addEventListener("dragleave", (event) => hasFiles(event) && showTarget(--depth > 0));
  addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
  addEventListener("drop", async (event) => {
    if (!hasFiles(event)) {
      return;
    }
    event.preventDefault();
    showTarget(Boolean((depth = 0)));
    if ([...event.dataTransfer.items].some((item) => item.webkitGetAsEntry()?.isDirectory)) {
      throw new Error(gettext("That is a folder. Zip it first, or drop the files in it."));
    }
    await take([...event.dataTransfer.files]);
  });
}
