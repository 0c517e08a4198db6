// A file's page: the quotation comes into view, and a picture that cannot be drawn leaves no hole.
"use strict";

document.querySelector(".page-text mark")?.scrollIntoView({ block: "center" });
document.querySelector(".picture img")?.decode().catch(() => document.querySelector(".picture").remove());
