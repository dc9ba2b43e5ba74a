from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AlterEachRequest(_message.Message):
    __slots__ = ["alters"]
    ALTERS_FIELD_NUMBER: _ClassVar[int]
    alters: _containers.RepeatedCompositeFieldContainer[AlterRequest]
    def __init__(self, alters: _Optional[_Iterable[_Union[AlterRequest, _Mapping]]] = ...) -> None: ...

class AlterEachResponse(_message.Message):
    __slots__ = ["outcomes"]
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    outcomes: _containers.RepeatedCompositeFieldContainer[AlterOutcome]
    def __init__(self, outcomes: _Optional[_Iterable[_Union[AlterOutcome, _Mapping]]] = ...) -> None: ...

class AlterOutcome(_message.Message):
    __slots__ = ["code", "entity", "message", "reason"]
    CODE_FIELD_NUMBER: _ClassVar[int]
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    code: int
    entity: Entity
    message: str
    reason: str
    def __init__(self, entity: _Optional[_Union[Entity, _Mapping]] = ..., code: _Optional[int] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class AlterRequest(_message.Message):
    __slots__ = ["body", "id", "path", "request_id", "token", "version"]
    BODY_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    body: bytes
    id: str
    path: _containers.RepeatedCompositeFieldContainer[Segment]
    request_id: str
    token: int
    version: int
    def __init__(self, path: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., id: _Optional[str] = ..., version: _Optional[int] = ..., body: _Optional[bytes] = ..., token: _Optional[int] = ..., request_id: _Optional[str] = ...) -> None: ...

class AlterResponse(_message.Message):
    __slots__ = ["entity"]
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    entity: Entity
    def __init__(self, entity: _Optional[_Union[Entity, _Mapping]] = ...) -> None: ...

class CreateRequest(_message.Message):
    __slots__ = ["body", "create_parents", "path", "request_id"]
    BODY_FIELD_NUMBER: _ClassVar[int]
    CREATE_PARENTS_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    body: bytes
    create_parents: bool
    path: _containers.RepeatedCompositeFieldContainer[Segment]
    request_id: str
    def __init__(self, path: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., body: _Optional[bytes] = ..., request_id: _Optional[str] = ..., create_parents: bool = ...) -> None: ...

class CreateResponse(_message.Message):
    __slots__ = ["entity"]
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    entity: Entity
    def __init__(self, entity: _Optional[_Union[Entity, _Mapping]] = ...) -> None: ...

class DropRequest(_message.Message):
    __slots__ = ["any_version", "cascade", "id", "path", "request_id", "token", "version"]
    ANY_VERSION_FIELD_NUMBER: _ClassVar[int]
    CASCADE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    any_version: bool
    cascade: bool
    id: str
    path: _containers.RepeatedCompositeFieldContainer[Segment]
    request_id: str
    token: int
    version: int
    def __init__(self, path: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., id: _Optional[str] = ..., version: _Optional[int] = ..., cascade: bool = ..., token: _Optional[int] = ..., request_id: _Optional[str] = ..., any_version: bool = ...) -> None: ...

class DropResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Entity(_message.Message):
    __slots__ = ["body", "created_at", "id", "lease_resource", "parent_id", "path", "updated_at", "version"]
    BODY_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    LEASE_RESOURCE_FIELD_NUMBER: _ClassVar[int]
    PARENT_ID_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    UPDATED_AT_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    body: bytes
    created_at: _timestamp_pb2.Timestamp
    id: str
    lease_resource: str
    parent_id: str
    path: _containers.RepeatedCompositeFieldContainer[Segment]
    updated_at: _timestamp_pb2.Timestamp
    version: int
    def __init__(self, id: _Optional[str] = ..., version: _Optional[int] = ..., body: _Optional[bytes] = ..., lease_resource: _Optional[str] = ..., path: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., parent_id: _Optional[str] = ..., created_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., updated_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ["id", "path"]
    ID_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    id: str
    path: _containers.RepeatedCompositeFieldContainer[Segment]
    def __init__(self, path: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., id: _Optional[str] = ...) -> None: ...

class GetResponse(_message.Message):
    __slots__ = ["entity"]
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    entity: Entity
    def __init__(self, entity: _Optional[_Union[Entity, _Mapping]] = ...) -> None: ...

class HistoryRequest(_message.Message):
    __slots__ = ["page_size", "page_token", "path"]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    path: _containers.RepeatedCompositeFieldContainer[Segment]
    def __init__(self, path: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class HistoryResponse(_message.Message):
    __slots__ = ["next_page_token", "versions"]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    next_page_token: str
    versions: _containers.RepeatedCompositeFieldContainer[Entity]
    def __init__(self, versions: _Optional[_Iterable[_Union[Entity, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ImportRequest(_message.Message):
    __slots__ = ["body", "create_parents", "id", "path", "request_id", "token"]
    BODY_FIELD_NUMBER: _ClassVar[int]
    CREATE_PARENTS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    body: bytes
    create_parents: bool
    id: str
    path: _containers.RepeatedCompositeFieldContainer[Segment]
    request_id: str
    token: int
    def __init__(self, path: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., body: _Optional[bytes] = ..., token: _Optional[int] = ..., request_id: _Optional[str] = ..., create_parents: bool = ..., id: _Optional[str] = ...) -> None: ...

class ImportResponse(_message.Message):
    __slots__ = ["entity"]
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    entity: Entity
    def __init__(self, entity: _Optional[_Union[Entity, _Mapping]] = ...) -> None: ...

class ListChildrenRequest(_message.Message):
    __slots__ = ["kind", "name_prefix", "omit_bodies", "page_size", "page_token", "path"]
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_PREFIX_FIELD_NUMBER: _ClassVar[int]
    OMIT_BODIES_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    kind: str
    name_prefix: str
    omit_bodies: bool
    page_size: int
    page_token: str
    path: _containers.RepeatedCompositeFieldContainer[Segment]
    def __init__(self, path: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., kind: _Optional[str] = ..., name_prefix: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., omit_bodies: bool = ...) -> None: ...

class ListChildrenResponse(_message.Message):
    __slots__ = ["entities", "next_page_token"]
    ENTITIES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    entities: _containers.RepeatedCompositeFieldContainer[Entity]
    next_page_token: str
    def __init__(self, entities: _Optional[_Iterable[_Union[Entity, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class RenameRequest(_message.Message):
    __slots__ = ["id", "path", "request_id", "to", "token", "version"]
    ID_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    TO_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    id: str
    path: _containers.RepeatedCompositeFieldContainer[Segment]
    request_id: str
    to: _containers.RepeatedCompositeFieldContainer[Segment]
    token: int
    version: int
    def __init__(self, path: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., id: _Optional[str] = ..., version: _Optional[int] = ..., to: _Optional[_Iterable[_Union[Segment, _Mapping]]] = ..., token: _Optional[int] = ..., request_id: _Optional[str] = ...) -> None: ...

class RenameResponse(_message.Message):
    __slots__ = ["entity"]
    ENTITY_FIELD_NUMBER: _ClassVar[int]
    entity: Entity
    def __init__(self, entity: _Optional[_Union[Entity, _Mapping]] = ...) -> None: ...

class Segment(_message.Message):
    __slots__ = ["kind", "name"]
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    kind: str
    name: str
    def __init__(self, kind: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...
