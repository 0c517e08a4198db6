"""Tool search over 71 real schemas.

The queries and their answers are model-labelled, and were all written before any tuning.
Tuning looked at QUERIES. Keep HELD_OUT and FROM_THE_INDEX for measuring only.
"""

import json
import os
from pathlib import Path

import pytest

from casework.tools.base import Tool
from casework.tools.tool_search import ToolIndex

QUERIES = {
    "what new requests are waiting for intake": "payer_intake_hub.list_intake_queue",
    "open an intake record for this prior auth request": "payer_intake_hub.create_intake_case",
    "enter the ICD-10 codes for the request": "payer_intake_hub.save_diagnoses",
    "record which doctor is asking, with their NPI": "payer_intake_hub.save_requesting_provider",
    "put another procedure line on the request": "payer_intake_hub.add_line_item",
    "fix the quantity on an existing line": "payer_intake_hub.update_line_item",
    "delete a service line entered by mistake": "payer_intake_hub.remove_line_item",
    "finish intake: the member is eligible and the service is covered": "payer_intake_hub.confirm_decisions",
    "when is our response due for an urgent request in Texas": "triage.calculate_sla",
    "does this doctor qualify for automatic approval": "triage.check_gold_card",
    "lock in the urgency and lane that I decided on": "triage.set_disposition",
    "send the case to the right review lane": "triage.route_case",
    "show me everything the nurse needs to look at this case": "review.get_nurse_review_data",
    "note which criteria the nurse found were met": "review.save_criteria_evaluation",
    "as the nurse I recommend escalating to a physician": "review.submit_nurse_case_recommendation",
    "the medical director has decided to deny": "review.submit_md_case_decision",
    "recap of the reviews before we make it final": "determination.get_summary",
    "make the approval official and issue an authorization number": "determination.finalize",
    "propose some meeting times to the treating physician": "p2p.offer_slots",
    "book the call and send a calendar invite": "p2p.schedule",
    "log how the peer-to-peer ended and close it": "p2p.record_outcome",
    "what has been said so far in the peer-to-peer conversation": "p2p_session.get_context",
    "say something to the other doctor and get their reply": "p2p_session.send_turn",
    "which letters have gone out on this case": "payer_letter_center.list",
    "write to the provider that the request was approved": "payer_letter_center.generate_approval",
    "draft a letter for when some lines were approved and others denied": (
        "payer_letter_center.generate_partial_approval"
    ),
    "write a rejection letter with appeal rights": "payer_letter_center.generate_denial",
    "letter asking the provider for more information": "payer_letter_center.generate_pend",
    "let the member know about the decision": "payer_letter_center.generate_notification",
    "fax the letter to the provider": "payer_letter_center.deliver",
    "send out a corrected copy of an earlier letter": "payer_letter_center.reissue",
    "is any required field missing from this letter": "payer_letter_center.audit_completeness",
    "pull up the patient's medical record": "chart.get_patient_chart_by_patient",
    "what has been ordered for this patient recently": "chart.list_candidate_orders",
    "find someone by last name and date of birth": "chart.search_patients",
    "start a new prior auth for an MRI order": "cases.create_from_order",
    "which of our prior auths are still active": "cases.list_cases",
    "do I have any new messages": "inbox.list_messages",
    "package up the documents to go with the submission": "docs.create_submission_bundle",
    "show the contents of that document": "docs.get_document",
    "attach a scanned PDF to the case": "docs.upload_evidence_file",
    "what paperwork does the insurer need filled in": "forms.list_required_forms",
    "store my answers to the questionnaire": "forms.save_form_response",
    "has the payer decided yet": "auth.check_status",
    "contest the denial": "auth.file_appeal",
    "our internal appeal lost, take it to an independent reviewer": "auth.file_external_appeal",
    "accept the invitation to talk with their physician and pick a time": "auth.respond_to_peer_to_peer",
    "answer the payer's request for more documents": "auth.respond_to_pend",
    "send the finished prior auth to the insurer": "auth.submit_authorization",
    "who are the nurses and physicians reviewing for the payer": "people.list_reviewer_contacts",
}

HELD_OUT = {
    "how far along is intake for this case": "payer_intake_hub.get_intake_case",
    "fill in the header details of the authorization": "payer_intake_hub.save_auth_header",
    "what did the provider attach when they submitted": "payer_intake_hub.list_documents",
    "change the diagnosis on this request": "payer_intake_hub.save_diagnoses",
    "has this case been triaged already": "triage.get",
    "how many hours do we have to respond": "triage.calculate_sla",
    "is the provider exempt from review because of gold status": "triage.check_gold_card",
    "load what the physician reviewer needs, including the nurse's notes": "review.get_md_review_data",
    "store the MD's assessment of the criteria for line 2": "review.save_md_review",
    "are there any peer-to-peer requests on this case": "p2p.list",
    "wrap up the peer discussion with my written conclusion": "p2p_session.submit_summary",
    "open letter LET-1234": "payer_letter_center.get",
    "tell the provider in writing that we are denying it": "payer_letter_center.generate_denial",
    "message the patient about the outcome": "payer_letter_center.generate_notification",
    "check that the denial letter has everything it must have": "payer_letter_center.audit_completeness",
    "look up a patient by member id": "chart.search_patients",
    "give me all the details of this case, with coverage and appeals": "cases.get_case",
    "open the message from the payer": "inbox.read_message",
    "which documents are already on the case": "docs.list_case_documents",
    "add a typed clinical note as supporting evidence": "docs.upload_evidence",
    "are there errors in the form I filled out": "forms.validate_form",
    "any update on where my authorization stands": "auth.check_status",
    "appeal the denied MRI": "auth.file_appeal",
    "mark the draft as ready to submit": "auth.finalize_provider_determination",
    "the case was pended, send them the extra notes": "auth.respond_to_pend",
    "show the staff directory": "people.list_contacts",
    "which of our clinicians can place the order": "people.list_ordering_providers",
    "I want to ask for a peer-to-peer review": "auth.request_peer_to_peer",
    "upload an image of the lab report": "docs.upload_evidence_file",
    "add CPT 72148 to the intake": "payer_intake_hub.add_line_item",
}

# Written from the tools' names alone, which is all that an agent sees before it searches.
# An answer is the end of a name. Two queries have two right answers.
FROM_THE_INDEX = {
    "see which requests are waiting in the intake queue": "list_intake_queue",
    "get the details of one intake case": "get_intake_case",
    "open a new intake case for a faxed request": "create_intake_case",
    "record the diagnosis codes on the case": "save_diagnoses",
    "set the requesting provider's name and NPI": "save_requesting_provider",
    "add a procedure code to the authorization": "add_line_item",
    "change the quantity on a service line": "update_line_item",
    "take a line item off the request": "remove_line_item",
    "work out the deadline for deciding this case": "calculate_sla",
    "is this provider gold carded": "check_gold_card",
    "send the case to the right review queue": "route_case",
    "load what the nurse needs to review the case": "get_nurse_review_data",
    "mark whether each criterion is met": "save_criteria_evaluation",
    "give the nurse's recommendation": "submit_nurse_case_recommendation",
    "submit the medical director's decision": "submit_md_case_decision",
    "make the final determination on the case": "determination.finalize finalize_provider_determination",
    "propose times for a peer-to-peer call": "offer_slots",
    "book the peer to peer call": "p2p.schedule",
    "log the result of the peer-to-peer": "record_outcome",
    "say something in the peer-to-peer conversation": "send_turn",
    "write an approval letter": "generate_approval",
    "letter approving only some of the services": "generate_partial_approval",
    "draft the denial letter": "generate_denial",
    "letter asking the provider for more information": "generate_pend",
    "send the letter to the member": "deliver",
    "check that a letter has everything required": "audit_completeness",
    "pull up the patient's chart": "get_patient_chart_by_patient",
    "orders that may need prior authorization": "list_candidate_orders",
    "find a patient by name": "search_patients",
    "start a case from an order": "create_from_order",
    "check the inbox for new messages": "list_messages",
    "package the documents for submission": "create_submission_bundle",
    "attach a lab report as supporting evidence": "upload_evidence upload_evidence_file",
    "which forms does the payer require": "list_required_forms",
    "fill in the answers on a form": "save_form_response",
    "has the authorization been approved yet": "check_status",
    "appeal the denial": "file_appeal",
    "ask for a peer-to-peer review": "request_peer_to_peer",
    "answer the payer's request for more information": "respond_to_pend",
    "send the prior authorization request to the payer": "submit_authorization",
}


@pytest.fixture(scope="module")
def index():
    if not (samples := os.environ.get("CASEWORK_TEST_SAMPLES")):
        pytest.skip("CASEWORK_TEST_SAMPLES is unset")
    tools = {
        f"{server}.{tool['name']}": Tool(tool["name"], tool["description"], tool["inputSchema"])
        for server in ("payer", "provider")
        for tool in json.loads(Path(samples, "mcp", f"{server}-tools.json").read_bytes())
    }
    assert len(tools) == 71
    return ToolIndex(tools)


@pytest.mark.parametrize(
    ("queries", "floor"), [(QUERIES, 46), (HELD_OUT, 27), (FROM_THE_INDEX, 37)], ids=["tuned", "held-out", "index"]
)
def test_plain_words_find_the_right_tool_as_often_as_documented(index, queries, floor):
    def found(limit):
        answers = {query: tuple(f".{name}" for name in right.split()) for query, right in queries.items()}
        return sum(any(name.endswith(right) for name in index.search(q, limit)) for q, right in answers.items())

    print(f"Of {len(queries)}: {found(1)} first, {found(5)} among the first five, {found(10)} among the first ten")
    assert found(5) >= floor
