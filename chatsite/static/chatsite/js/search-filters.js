// The filters of the search dialog: when something was said, by whom, and where.

const form = document.getElementById("search-filters");
const dates = document.getElementById("search-dates");
const { days, role, project, here, since, until } = form.elements;
const page = document.getElementById("chat").dataset;

// Returns the filters that are in use, as parameters of a search.
export function chosenFilters() {
  const usesDates = days.value === "dates";
  const filters = {
    days: usesDates ? "" : days.value,
    // While a year is being typed, its box holds dates such as 0020-05-08.
    since: usesDates && since.validity.valid ? since.value : "",
    until: usesDates && until.validity.valid ? until.value : "",
    role: role.value,
    project: project.value,
    conversation_id: here.checked ? page.conversation : "",
  };
  return Object.fromEntries(Object.entries(filters).filter(([, value]) => value));
}

// Shows the filters that apply now. A new chat has no conversation until its first message.
export function showFilters() {
  here.closest("label").hidden = !page.conversation;
  dates.hidden = days.value !== "dates";
}

export function clearFilters() {
  form.reset();
  form.dispatchEvent(new Event("change"));
}

export function onFiltersChanged(listener) {
  form.addEventListener("change", listener);
}

form.addEventListener("change", showFilters);
