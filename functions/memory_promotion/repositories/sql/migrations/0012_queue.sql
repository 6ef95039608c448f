-- An approval id begins with the time at which its review was opened.
CREATE INDEX queue_by_reach ON memory.memories (tenant_id, scope, review_approval_id) WHERE state = 'InReview';
