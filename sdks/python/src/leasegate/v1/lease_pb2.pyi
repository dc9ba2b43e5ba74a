from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

CHANGE_ENDED: Change
CHANGE_GRANTED: Change
CHANGE_HELD: Change
CHANGE_LEFT: Change
CHANGE_QUEUED: Change
CHANGE_REVOKED: Change
CHANGE_SYNCED: Change
CHANGE_UNSPECIFIED: Change
DESCRIPTOR: _descriptor.FileDescriptor

class AcquireAllRequest(_message.Message):
    __slots__ = ["holder", "label", "request_id", "resources", "ttl", "wait"]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    holder: str
    label: str
    request_id: str
    resources: _containers.RepeatedScalarFieldContainer[str]
    ttl: _duration_pb2.Duration
    wait: _duration_pb2.Duration
    def __init__(self, resources: _Optional[_Iterable[str]] = ..., holder: _Optional[str] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., wait: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., request_id: _Optional[str] = ..., label: _Optional[str] = ...) -> None: ...

class AcquireAllResponse(_message.Message):
    __slots__ = ["busy_resource", "current", "granted", "leases", "valid_for", "waited"]
    BUSY_RESOURCE_FIELD_NUMBER: _ClassVar[int]
    CURRENT_FIELD_NUMBER: _ClassVar[int]
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    LEASES_FIELD_NUMBER: _ClassVar[int]
    VALID_FOR_FIELD_NUMBER: _ClassVar[int]
    WAITED_FIELD_NUMBER: _ClassVar[int]
    busy_resource: str
    current: Lease
    granted: bool
    leases: _containers.RepeatedCompositeFieldContainer[Lease]
    valid_for: _duration_pb2.Duration
    waited: _duration_pb2.Duration
    def __init__(self, granted: bool = ..., leases: _Optional[_Iterable[_Union[Lease, _Mapping]]] = ..., valid_for: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., current: _Optional[_Union[Lease, _Mapping]] = ..., waited: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., busy_resource: _Optional[str] = ...) -> None: ...

class AcquireRequest(_message.Message):
    __slots__ = ["holder", "label", "limit", "request_id", "resource", "shared", "ttl", "wait"]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    holder: str
    label: str
    limit: int
    request_id: str
    resource: str
    shared: bool
    ttl: _duration_pb2.Duration
    wait: _duration_pb2.Duration
    def __init__(self, resource: _Optional[str] = ..., holder: _Optional[str] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., wait: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., request_id: _Optional[str] = ..., label: _Optional[str] = ..., shared: bool = ..., limit: _Optional[int] = ...) -> None: ...

class AcquireResponse(_message.Message):
    __slots__ = ["cause", "current", "granted", "lease", "valid_for", "waited"]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    CURRENT_FIELD_NUMBER: _ClassVar[int]
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    VALID_FOR_FIELD_NUMBER: _ClassVar[int]
    WAITED_FIELD_NUMBER: _ClassVar[int]
    cause: str
    current: Lease
    granted: bool
    lease: Lease
    valid_for: _duration_pb2.Duration
    waited: _duration_pb2.Duration
    def __init__(self, granted: bool = ..., lease: _Optional[_Union[Lease, _Mapping]] = ..., valid_for: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., current: _Optional[_Union[Lease, _Mapping]] = ..., waited: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., cause: _Optional[str] = ...) -> None: ...

class Cancel(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class CheckRequest(_message.Message):
    __slots__ = ["resource", "token"]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    resource: str
    token: int
    def __init__(self, resource: _Optional[str] = ..., token: _Optional[int] = ...) -> None: ...

class CheckResponse(_message.Message):
    __slots__ = ["current", "held"]
    CURRENT_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    current: Lease
    held: bool
    def __init__(self, held: bool = ..., current: _Optional[_Union[Lease, _Mapping]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ["code", "message", "reason"]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    reason: str
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class Lease(_message.Message):
    __slots__ = ["granted_at", "holder", "label", "limit", "resource", "shared", "token", "traceparent", "ttl"]
    GRANTED_AT_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    TRACEPARENT_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    granted_at: _timestamp_pb2.Timestamp
    holder: str
    label: str
    limit: int
    resource: str
    shared: bool
    token: int
    traceparent: str
    ttl: _duration_pb2.Duration
    def __init__(self, resource: _Optional[str] = ..., holder: _Optional[str] = ..., token: _Optional[int] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., granted_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., label: _Optional[str] = ..., traceparent: _Optional[str] = ..., shared: bool = ..., limit: _Optional[int] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ["page_size", "page_token", "prefix"]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    prefix: str
    def __init__(self, prefix: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ["next_page_token", "resources"]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    next_page_token: str
    resources: _containers.RepeatedCompositeFieldContainer[Resource]
    def __init__(self, resources: _Optional[_Iterable[_Union[Resource, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ReleaseRequest(_message.Message):
    __slots__ = ["after", "resource", "token"]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    after: _duration_pb2.Duration
    resource: str
    token: int
    def __init__(self, resource: _Optional[str] = ..., token: _Optional[int] = ..., after: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class ReleaseResponse(_message.Message):
    __slots__ = ["kept", "released"]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    kept: bool
    released: bool
    def __init__(self, released: bool = ..., kept: bool = ...) -> None: ...

class RenewRequest(_message.Message):
    __slots__ = ["resource", "token"]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    resource: str
    token: int
    def __init__(self, resource: _Optional[str] = ..., token: _Optional[int] = ...) -> None: ...

class RenewResponse(_message.Message):
    __slots__ = ["renewed", "valid_for"]
    RENEWED_FIELD_NUMBER: _ClassVar[int]
    VALID_FOR_FIELD_NUMBER: _ClassVar[int]
    renewed: bool
    valid_for: _duration_pb2.Duration
    def __init__(self, renewed: bool = ..., valid_for: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Resource(_message.Message):
    __slots__ = ["age", "closed", "lease", "name", "shared_count", "shared_leases", "waiter_count", "waiters"]
    AGE_FIELD_NUMBER: _ClassVar[int]
    CLOSED_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHARED_COUNT_FIELD_NUMBER: _ClassVar[int]
    SHARED_LEASES_FIELD_NUMBER: _ClassVar[int]
    WAITERS_FIELD_NUMBER: _ClassVar[int]
    WAITER_COUNT_FIELD_NUMBER: _ClassVar[int]
    age: _duration_pb2.Duration
    closed: bool
    lease: Lease
    name: str
    shared_count: int
    shared_leases: _containers.RepeatedCompositeFieldContainer[Lease]
    waiter_count: int
    waiters: _containers.RepeatedCompositeFieldContainer[Waiter]
    def __init__(self, name: _Optional[str] = ..., lease: _Optional[_Union[Lease, _Mapping]] = ..., age: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., waiter_count: _Optional[int] = ..., waiters: _Optional[_Iterable[_Union[Waiter, _Mapping]]] = ..., closed: bool = ..., shared_count: _Optional[int] = ..., shared_leases: _Optional[_Iterable[_Union[Lease, _Mapping]]] = ...) -> None: ...

class RevokeRequest(_message.Message):
    __slots__ = ["now", "resource", "token"]
    NOW_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    now: bool
    resource: str
    token: int
    def __init__(self, resource: _Optional[str] = ..., token: _Optional[int] = ..., now: bool = ...) -> None: ...

class RevokeResponse(_message.Message):
    __slots__ = ["closed_for", "revoked"]
    CLOSED_FOR_FIELD_NUMBER: _ClassVar[int]
    REVOKED_FIELD_NUMBER: _ClassVar[int]
    closed_for: _duration_pb2.Duration
    revoked: bool
    def __init__(self, revoked: bool = ..., closed_for: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class SessionRequest(_message.Message):
    __slots__ = ["acquire", "acquire_all", "cancel", "check", "id", "list", "release", "renew", "revoke", "timeout", "traceparent", "tracestate", "withdraw"]
    ACQUIRE_ALL_FIELD_NUMBER: _ClassVar[int]
    ACQUIRE_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    CHECK_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    LIST_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    RENEW_FIELD_NUMBER: _ClassVar[int]
    REVOKE_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    TRACEPARENT_FIELD_NUMBER: _ClassVar[int]
    TRACESTATE_FIELD_NUMBER: _ClassVar[int]
    WITHDRAW_FIELD_NUMBER: _ClassVar[int]
    acquire: AcquireRequest
    acquire_all: AcquireAllRequest
    cancel: Cancel
    check: CheckRequest
    id: int
    list: ListRequest
    release: ReleaseRequest
    renew: RenewRequest
    revoke: RevokeRequest
    timeout: _duration_pb2.Duration
    traceparent: str
    tracestate: str
    withdraw: WithdrawRequest
    def __init__(self, id: _Optional[int] = ..., traceparent: _Optional[str] = ..., tracestate: _Optional[str] = ..., timeout: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., acquire: _Optional[_Union[AcquireRequest, _Mapping]] = ..., renew: _Optional[_Union[RenewRequest, _Mapping]] = ..., check: _Optional[_Union[CheckRequest, _Mapping]] = ..., release: _Optional[_Union[ReleaseRequest, _Mapping]] = ..., withdraw: _Optional[_Union[WithdrawRequest, _Mapping]] = ..., revoke: _Optional[_Union[RevokeRequest, _Mapping]] = ..., list: _Optional[_Union[ListRequest, _Mapping]] = ..., cancel: _Optional[_Union[Cancel, _Mapping]] = ..., acquire_all: _Optional[_Union[AcquireAllRequest, _Mapping]] = ...) -> None: ...

class SessionResponse(_message.Message):
    __slots__ = ["acquire", "acquire_all", "check", "failure", "id", "list", "release", "renew", "revoke", "withdraw"]
    ACQUIRE_ALL_FIELD_NUMBER: _ClassVar[int]
    ACQUIRE_FIELD_NUMBER: _ClassVar[int]
    CHECK_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    LIST_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    RENEW_FIELD_NUMBER: _ClassVar[int]
    REVOKE_FIELD_NUMBER: _ClassVar[int]
    WITHDRAW_FIELD_NUMBER: _ClassVar[int]
    acquire: AcquireResponse
    acquire_all: AcquireAllResponse
    check: CheckResponse
    failure: Failure
    id: int
    list: ListResponse
    release: ReleaseResponse
    renew: RenewResponse
    revoke: RevokeResponse
    withdraw: WithdrawResponse
    def __init__(self, id: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., acquire: _Optional[_Union[AcquireResponse, _Mapping]] = ..., renew: _Optional[_Union[RenewResponse, _Mapping]] = ..., check: _Optional[_Union[CheckResponse, _Mapping]] = ..., release: _Optional[_Union[ReleaseResponse, _Mapping]] = ..., withdraw: _Optional[_Union[WithdrawResponse, _Mapping]] = ..., revoke: _Optional[_Union[RevokeResponse, _Mapping]] = ..., list: _Optional[_Union[ListResponse, _Mapping]] = ..., acquire_all: _Optional[_Union[AcquireAllResponse, _Mapping]] = ...) -> None: ...

class Waiter(_message.Message):
    __slots__ = ["holder", "label", "queued_at", "shared"]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    QUEUED_AT_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    holder: str
    label: str
    queued_at: _timestamp_pb2.Timestamp
    shared: bool
    def __init__(self, holder: _Optional[str] = ..., queued_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., label: _Optional[str] = ..., shared: bool = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ["each_holder", "prefix"]
    EACH_HOLDER_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    each_holder: bool
    prefix: str
    def __init__(self, prefix: _Optional[str] = ..., each_holder: bool = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ["change", "closed", "lease", "resource", "waiter"]
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    CLOSED_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    WAITER_FIELD_NUMBER: _ClassVar[int]
    change: Change
    closed: bool
    lease: Lease
    resource: str
    waiter: Waiter
    def __init__(self, change: _Optional[_Union[Change, str]] = ..., resource: _Optional[str] = ..., lease: _Optional[_Union[Lease, _Mapping]] = ..., waiter: _Optional[_Union[Waiter, _Mapping]] = ..., closed: bool = ...) -> None: ...

class WithdrawRequest(_message.Message):
    __slots__ = ["holder", "request_id", "resource"]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    holder: str
    request_id: str
    resource: str
    def __init__(self, resource: _Optional[str] = ..., holder: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class WithdrawResponse(_message.Message):
    __slots__ = ["withdrawn"]
    WITHDRAWN_FIELD_NUMBER: _ClassVar[int]
    withdrawn: bool
    def __init__(self, withdrawn: bool = ...) -> None: ...

class Change(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
