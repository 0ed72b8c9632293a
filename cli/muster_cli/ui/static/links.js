// All of a view's state is in its address: #/VIEW?PARAMS.

export function linkTo(view, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value));
  return query.size ? `#/${view}?${query}` : `#/${view}`;
}

export function currentLink() {
  const [, view, query] = location.hash.match(/^#\/(\w+)\??(.*)$/s) ?? [];
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}
