"""Pictures into pages: OCR, tick boxes, ruled lines, and a mark for whatever else is visible."""
