# Each document needs a quotation from its page, which the runtime has already found there.
# A bill's must hold its total, and each of its amounts must stand in its file.
type: rule
rule: >-
  output.documents.all(d,
    established.exists(s, s.sources.exists(q, has(q.quote) && q.file == d.file && q.page == d.page &&
      (d.kind != 'itemized bill' || q.quote.replace(',', '').contains(d.total.replace('-', ''))))) &&
    (d.kind != 'itemized bill' || d.amounts.all(amount,
      receipts.exists(r, r.tool == 'files.read' && r.outcome == 'ok' && r.origin == 'observed' &&
        r.data.path == d.file &&
        r.data.pages.exists(p, p.text.replace(',', '').contains(amount.replace('-', '')))))))
message: The document review listed a document or an amount that it could not quote.
