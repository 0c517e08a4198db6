# "No bill was found" means nothing unless every page that can be read was.
type: rule
rule: >-
  receipts.exists(r, r.tool == 'files.list' && r.outcome in ['ok', 'empty']) &&
  receipts.filter(r, r.tool == 'files.list' && r.outcome == 'ok').all(listing,
    listing.data.filter(f, has(f.path)).all(f, lists.range(f.page_count).all(n,
      (has(f.unreadable) && f.unreadable.exists(p, p.page == n + 1)) ||
      receipts.exists(r, r.tool == 'files.read' && r.outcome == 'ok' && r.origin == 'observed' &&
        r.data.path == f.path && r.data.pages.exists(p, p.number == n + 1)))))
message: The document review did not read every page.
