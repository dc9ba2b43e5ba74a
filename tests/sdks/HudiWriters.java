import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.stream.Collectors;
import org.apache.avro.Schema;
import org.apache.avro.SchemaBuilder;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.generic.GenericRecordBuilder;
import org.apache.avro.generic.IndexedRecord;
import org.apache.hadoop.conf.Configuration;
import org.apache.hudi.client.HoodieJavaWriteClient;
import org.apache.hudi.client.common.HoodieJavaEngineContext;
import org.apache.hudi.common.engine.EngineType;
import org.apache.hudi.common.model.HoodieAvroIndexedRecord;
import org.apache.hudi.common.model.HoodieKey;
import org.apache.hudi.common.model.HoodieRecord;
import org.apache.hudi.common.table.HoodieTableMetaClient;
import org.apache.hudi.common.table.view.HoodieTableFileSystemView;
import org.apache.hudi.config.HoodieWriteConfig;
import org.apache.hudi.exception.HoodieWriteConflictException;
import org.apache.hudi.storage.hadoop.HadoopStorageConfiguration;
import org.apache.parquet.avro.AvroParquetReader;
import org.apache.parquet.io.LocalInputFile;

/**
 * Usage: HudiWriters LOCK_PROVIDER PATH... A writer for each spelling of the path. They all rewrite
 * one file, so of those that overlap only one may succeed.
 */
final class HudiWriters {
  private static final Schema SCHEMA =
      SchemaBuilder.record("row").fields().requiredInt("n").endRecord();
  private static final HadoopStorageConfiguration STORAGE =
      new HadoopStorageConfiguration(new Configuration());
  private static final HoodieJavaEngineContext ENGINE = new HoodieJavaEngineContext(STORAGE);

  public static void main(String[] args) throws Exception {
    HoodieTableMetaClient.newTableBuilder()
        .setTableType("COPY_ON_WRITE")
        .setTableName("t")
        .setRecordKeyFields("n")
        .initTable(STORAGE, args[1]);
    commit("org.apache.hudi.client.transaction.lock.NoopLockProvider", args[1], -1, () -> null);
    List<Race.Writer> writers = new ArrayList<>();
    for (String path : List.of(args).subList(1, args.length)) {
      writers.add((row, start) -> commit(args[0], path, row, start));
    }
    Race.run(writers, () -> read(args[1]));
    System.exit(0);
  }

  private static boolean commit(String provider, String path, int row, Callable<?> start)
      throws Exception {
    Map<String, String> settings =
        Map.of(
            "hoodie.write.lock.provider", provider,
            "hoodie.write.concurrency.mode", "OPTIMISTIC_CONCURRENCY_CONTROL",
            "hoodie.clean.failed.writes.policy", "LAZY",
            "hoodie.clean.automatic", "false",
            "hoodie.metadata.enable", "false",
            "hoodie.index.type", "SIMPLE",
            "hoodie.embed.timeline.server", "false");
    var config =
        HoodieWriteConfig.newBuilder()
            .withEngineType(EngineType.JAVA)
            .withPath(path)
            .forTable("t")
            .withSchema(SCHEMA.toString())
            .withProps(settings)
            .build();
    try (var client = new HoodieJavaWriteClient<IndexedRecord>(ENGINE, config)) {
      List<HoodieRecord<IndexedRecord>> records = new ArrayList<>();
      records.add(
          new HoodieAvroIndexedRecord(
              new HoodieKey("" + row, ""), new GenericRecordBuilder(SCHEMA).set("n", row).build()));
      String instant = client.startCommit();
      var written = client.insert(records, instant);
      start.call();
      return client.commit(instant, written);
    } catch (HoodieWriteConflictException refused) {
      return false;
    }
  }

  private static List<Integer> read(String path) throws IOException {
    var table = HoodieTableMetaClient.builder().setConf(STORAGE).setBasePath(path).build();
    var committed = table.getCommitsTimeline().filterCompletedInstants();
    List<Integer> rows = new ArrayList<>();
    for (var file :
        HoodieTableFileSystemView.fileListingBasedFileSystemView(ENGINE, table, committed)
            .getLatestBaseFiles("")
            .collect(Collectors.toList())) {
      var input = new LocalInputFile(Path.of(path, file.getFileName()));
      try (var reader = AvroParquetReader.<GenericRecord>builder(input).build()) {
        for (GenericRecord record = reader.read(); record != null; record = reader.read()) {
          rows.add((Integer) record.get("n"));
        }
      }
    }
    rows.remove((Integer) (-1));
    return rows;
  }
}
