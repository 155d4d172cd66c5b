// The address holds all that is shown, so that Back, a reload and a shared link each give the same view.

const defaultView = (filters) => (Object.keys(filters).length ? "workloads" : "rules");

function readAddress() {
  const { view, page, ...filters } = Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value));
  return { filters, view: Object.hasOwn(VIEWS, view) ? view : defaultView(filters), page: Math.max(1, parseInt(page, 10) || 1) };
}

function addressOf(view, wanted, page = 1) {
  const filters = Object.fromEntries(Object.entries(wanted).filter(([, value]) => value));
  const query = new URLSearchParams(filters);
  if (view !== defaultView(filters)) query.set("view", view);
  if (page > 1) query.set("page", page);
  return `#${query}`;
}

